#include "coordinator/lock_table.h"

#include <algorithm>

namespace covol {
namespace {

// The first byte of `wanted` that is in `held`.
std::optional<std::uint64_t> first_overlap(const std::vector<Range>& wanted, const RangeSet& held) {
  for (const Range bytes : wanted) {
    const std::optional<Range> next = held.at_or_after(bytes.begin);
    if (next && next->overlaps(bytes)) return next->clipped_to(bytes).begin;
  }
  return std::nullopt;
}

void intersect(RangeSet& set, const RangeSet& other) {
  for (const Range gap : other.gaps(Range::all())) set.remove(gap);
}

}  // namespace

std::optional<HeldLock> LockTable::conflict(InodeId inode, NodeId node,
                                            const OwnedLocks& wanted) const {
  const auto file = files_.find(inode);
  if (file == files_.end()) return std::nullopt;
  for (const auto& [key, held] : file->second.owners) {
    if (key == std::pair(node, wanted.owner) || key.second.family != wanted.owner.family) continue;
    std::optional<std::uint64_t> byte = first_overlap(wanted.exclusive, held.locked);
    if (!byte) byte = first_overlap(wanted.locked, held.exclusive);
    if (!byte) continue;
    for (const FileLock& lock : held.list(key.second)) {
      if (lock.bytes.end > *byte) return HeldLock{key.first, lock};
    }
  }
  return std::nullopt;
}

std::vector<HeldLock> LockTable::list(InodeId inode, std::size_t limit) const {
  std::vector<HeldLock> found;
  const auto file = files_.find(inode);
  if (file == files_.end()) return found;
  for (const auto& [key, held] : file->second.owners) {
    for (FileLock& lock : held.list(key.second)) {
      if (found.size() == limit) return found;
      found.push_back({key.first, std::move(lock)});
    }
  }
  return found;
}

std::vector<NodeId> LockTable::nodes(InodeId inode, NodeId except) const {
  std::set<NodeId> found;
  if (const auto file = files_.find(inode); file != files_.end()) {
    for (const auto& [key, held] : file->second.owners) found.insert(key.first);
  }
  found.erase(except);
  return {found.begin(), found.end()};
}

void LockTable::take(InodeId inode, NodeId node, const OwnedLocks& wanted) {
  INVARIANT(!conflict(inode, node, wanted));
  LockSet set = LockSet::from(wanted);
  if (!set.locked.empty()) files_[inode].owners[{node, wanted.owner}] = std::move(set);
}

void LockTable::reduce(InodeId inode, NodeId node, const OwnedLocks& left) {
  const auto file = files_.find(inode);
  if (file == files_.end()) return;
  auto& owners = file->second.owners;
  const auto held = owners.find({node, left.owner});
  if (held == owners.end()) return;
  const LockSet kept = LockSet::from(left);
  intersect(held->second.locked, kept.locked);
  intersect(held->second.exclusive, kept.exclusive);
  if (held->second.locked.empty()) owners.erase(held);
  wake(inode, file->second);
  if (owners.empty()) files_.erase(file);
}

void LockTable::wake(InodeId inode, LockedFile& file) {
  for (const NodeId node : std::exchange(file.waiting, {})) members_.hint(node, msg::Retry{inode});
}

void LockTable::drop_node(NodeId node) {
  const auto is_its = [node](const auto& entry) { return entry.first.first == node; };
  for (auto& [inode, file] : files_) {
    file.waiting.erase(node);
    if (std::erase_if(file.owners, is_its) > 0) wake(inode, file);
  }
  std::erase_if(files_, [](const auto& file) { return file.second.owners.empty(); });
}

bool LockTable::can_reclaim(NodeId node, const std::vector<msg::HeldFile>& held) const {
  LockTable trial = *this;
  for (auto& [inode, file] : trial.files_) file.waiting.clear();
  trial.drop_node(node);
  for (const msg::HeldFile& file : held) {
    for (const OwnedLocks& locks : file.locks) {
      if (trial.conflict(file.inode, node, locks)) return false;
      trial.take(file.inode, node, locks);
    }
  }
  return true;
}

void LockTable::reclaim(NodeId node, const std::vector<msg::HeldFile>& held) {
  drop_node(node);
  for (const msg::HeldFile& file : held) {
    for (const OwnedLocks& locks : file.locks) take(file.inode, node, locks);
  }
}

}  // namespace covol
