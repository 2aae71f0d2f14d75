// Keeps track of the invalidations that the front end's cache has been asked for. What that cache
// holds is always either under a grant or covered by an invalidation that is listed here.
#pragma once

#include <map>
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

  void catch_up() {
    if (invalidator_ != nullptr) invalidator_->catch_up();
  }

  // Counts the handles through which the front end caches.
  void handle_opened(InodeId inode, OpenMode mode, std::uint64_t size_bytes);
  void handle_closed(InodeId inode, OpenMode mode);
  // Through a shared mapping, of which we hear nothing.
  [[nodiscard]] bool may_be_dirty(InodeId inode) const;
  // The front end knows that the file is at least this long.
  void note_size(InodeId inode, std::uint64_t end);
  // The front end is being shown this size, which may be smaller than the one it knew.
  void note_shrinking(InodeId inode, std::uint64_t size_bytes);
  // Whether the file has a cached handle, and may be longer than the front end thinks.
  [[nodiscard]] bool has_outgrown(InodeId inode, std::uint64_t size_bytes) const;
  // Tells it so. Without `last_byte`, does nothing while the file has a cached handle.
  Task<> extend(InodeId inode, std::uint64_t size_bytes, std::optional<std::byte> last_byte = {});

  // Ends when the file's invalidations that were asked for before the call have ended.
  Task<> settle(InodeId inode);

 private:
  struct CachedFile {
    std::size_t handles = 0;
    std::size_t writable_handles = 0;
    std::uint64_t size_bytes = 0;  // The front end takes it to be at least this long.
  };

  Task<> run(InodeId inode, Task<> work, std::function<void()> done);

  CacheInvalidator* invalidator_ = nullptr;
  std::map<InodeId, CachedFile> files_;
  std::uint64_t started_ = 0;
  std::set<std::pair<InodeId, std::uint64_t>> running_;
  Condition changed_;
  Gate gate_;
};

}  // namespace covol
