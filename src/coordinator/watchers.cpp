#include "coordinator/watchers.h"

namespace covol {
namespace {

constexpr std::size_t kMaxWatchedPerNode = 65536;
constexpr std::size_t kTrimmedAtOnce = 4096;

}  // namespace

Watchers::Hold::~Hold() {
  for (const InodeId inode : inodes_)
    watchers_.holds_.erase(watchers_.holds_.find({inode, owner_}));
}

Task<Status> Watchers::Hold::extend(std::vector<InodeId> inodes) {
  std::map<NodeId, std::vector<InodeId>> cached;
  for (const InodeId inode : inodes) {
    if (!inodes_.insert(inode).second) continue;
    watchers_.holds_.emplace(inode, owner_);
    for (const auto& [node, watched] : watchers_.watched_) {
      if (node != owner_ && watched.contains(inode)) cached[node].push_back(inode);
    }
  }
  std::vector<Task<Status>> demands;
  for (auto& [node, its] : cached) demands.push_back(watchers_.forget(node, std::move(its)));
  co_return co_await run_all(watchers_.members_.changed().loop(), std::move(demands));
}

Task<Status> Watchers::forget(NodeId node, std::vector<InodeId> inodes) {
  // Only on the answer: until then, a second change must wait for this node too.
  const auto unwatch = [this, inodes](NodeId answerer, const msg::Answer&) {
    for (const InodeId inode : inodes) watched_[answerer].erase(inode);
  };
  return members_.demand({node}, msg::Forget{std::move(inodes)}, unwatch);
}

bool Watchers::try_watch(NodeId node, InodeId inode) {
  for (auto hold = holds_.lower_bound({inode, std::nullopt});
       hold != holds_.end() && hold->first == inode; ++hold) {
    if (hold->second != node) return false;
  }
  watched_[node].insert(inode);
  return true;
}

bool Watchers::needs_trimming(NodeId node) const {
  const auto watched = watched_.find(node);
  return watched != watched_.end() && watched->second.size() > kMaxWatchedPerNode &&
         !trimming_.contains(node);
}

Task<> Watchers::trim(NodeId node) {
  const std::set<InodeId>& watched = watched_[node];
  std::vector<InodeId> oldest(watched.begin(), std::next(watched.begin(), kTrimmedAtOnce));
  trimming_.insert(node);
  Hold hold(*this, std::nullopt);
  // It fails only when the coordinator stops.
  [[maybe_unused]] const Status forgotten = co_await hold.extend(std::move(oldest));
  trimming_.erase(node);
}

}  // namespace covol
