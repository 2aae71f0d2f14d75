// Who holds which advisory locks. Like the grants it lives in memory only, and a node may hold less
// than this says, never more. Nobody queues here: a node that waits is told when to ask again.
#pragma once

#include <map>
#include <set>

#include "coordinator/members.h"

namespace covol {

class LockTable {
 public:
  explicit LockTable(Members& members) : members_(members) {}

  // A lock of another owner that is in the way of any of `wanted`.
  [[nodiscard]] std::optional<HeldLock> conflict(InodeId inode, NodeId node,
                                                 const OwnedLocks& wanted) const;
  // At most `limit`.
  [[nodiscard]] std::vector<HeldLock> list(InodeId inode, std::size_t limit) const;
  [[nodiscard]] std::vector<NodeId> nodes(InodeId inode, NodeId except) const;

  // Nothing may be in the way.
  void take(InodeId inode, NodeId node, const OwnedLocks& wanted);
  // Keeps only what the owner held, and is in `left`.
  void reduce(InodeId inode, NodeId node, const OwnedLocks& left);
  void await_change(InodeId inode, NodeId node) { files_[inode].waiting.insert(node); }
  void drop_node(NodeId node);

  [[nodiscard]] bool can_reclaim(NodeId node, const std::vector<msg::HeldFile>& held) const;
  // Replaces all that the node holds.
  void reclaim(NodeId node, const std::vector<msg::HeldFile>& held);

 private:
  struct LockedFile {
    std::map<std::pair<NodeId, LockOwner>, LockSet> owners;
    std::set<NodeId> waiting;
  };

  void wake(InodeId inode, LockedFile& file);

  Members& members_;
  std::map<InodeId, LockedFile> files_;
};

}  // namespace covol
