// Which nodes may be caching an inode's attributes, or the names in a directory. They are told to
// forget it before it changes, so a change is visible everywhere by the time anybody hears of it.
#pragma once

#include <map>
#include <set>

#include "coordinator/members.h"

namespace covol {

class Watchers {
 public:
  // While it lives, no node but its owner may begin to cache these inodes.
  class Hold {
   public:
    Hold(Watchers& watchers, std::optional<NodeId> owner) : watchers_(watchers), owner_(owner) {}
    Hold(const Hold&) = delete;
    Hold& operator=(const Hold&) = delete;
    ~Hold();

    // Adds inodes, and waits until every node but the owner has forgotten them. The owner is kept
    // in step by the facts in its reply.
    Task<Status> extend(std::vector<InodeId> inodes);
    [[nodiscard]] const std::set<InodeId>& inodes() const { return inodes_; }

   private:
    Watchers& watchers_;
    std::optional<NodeId> owner_;
    std::set<InodeId> inodes_;
  };

  explicit Watchers(Members& members) : members_(members) {}

  // Records that the node caches the inode, unless somebody else is about to change it.
  [[nodiscard]] bool try_watch(NodeId node, InodeId inode);
  void drop_node(NodeId node) { watched_.erase(node); }

  // Bounds the memory used here and on the nodes, by having a node forget a part of what it caches.
  [[nodiscard]] bool needs_trimming(NodeId node) const;
  Task<> trim(NodeId node);

 private:
  Task<Status> forget(NodeId node, std::vector<InodeId> inodes);

  Members& members_;
  std::map<NodeId, std::set<InodeId>> watched_;
  std::multiset<std::pair<InodeId, std::optional<NodeId>>> holds_;
  std::set<NodeId> trimming_;
};

}  // namespace covol
