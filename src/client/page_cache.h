// Keeps track of the invalidations that the front end's cache has been asked for. What that cache
// holds is always either under a grant or covered by an invalidation that is listed here.
#pragma once

#include <set>

#include "client/client.h"
#include "runtime/sync.h"

namespace covol {

class PageCache {
 public:
  explicit PageCache(Loop& loop) : changed_(loop), gate_(loop) {}

  Task<> set_invalidator(CacheInvalidator* invalidator);
  // Runs in the background, then calls `done`, if given.
  void invalidate(InodeId inode, Range blocks, std::function<void()> done = {});
  // Counts the handles through which the front end caches.
  void handle_opened(InodeId inode) { cached_handles_.insert(inode); }
  void handle_closed(InodeId inode) { cached_handles_.erase(cached_handles_.find(inode)); }
  // Does nothing while the file has such a handle.
  Task<> extend(InodeId inode, std::uint64_t size_bytes);
  // Ends when the file's invalidations that were asked for before the call have ended.
  Task<> settle(InodeId inode);

 private:
  Task<> run(InodeId inode, Task<> work, std::function<void()> done);

  CacheInvalidator* invalidator_ = nullptr;
  std::multiset<InodeId> cached_handles_;
  std::uint64_t started_ = 0;
  std::set<std::pair<InodeId, std::uint64_t>> running_;
  Condition changed_;
  Gate gate_;
};

}  // namespace covol
