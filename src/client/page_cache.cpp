#include "client/page_cache.h"

namespace covol {

Task<> PageCache::set_invalidator(CacheInvalidator* invalidator) {
  invalidator_ = invalidator;
  co_await gate_.drain();
}

void PageCache::invalidate(InodeId inode, Range blocks, std::function<void()> done) {
  if (invalidator_ != nullptr) {
    gate_.spawn(run(inode, invalidator_->invalidate(inode, blocks), std::move(done)));
  } else if (done) {
    done();
  }
}

void PageCache::handle_opened(InodeId inode, OpenMode mode, std::uint64_t size_bytes) {
  CachedFile& file = files_.try_emplace(inode, CachedFile{.size_bytes = size_bytes}).first->second;
  ++file.handles;
  if (mode.writable) ++file.writable_handles;
}

void PageCache::handle_closed(InodeId inode, OpenMode mode) {
  CachedFile& file = files_.at(inode);
  if (mode.writable) --file.writable_handles;
  if (--file.handles == 0) files_.erase(inode);
}

bool PageCache::may_be_dirty(InodeId inode) const {
  const auto file = files_.find(inode);
  return file != files_.end() && file->second.writable_handles > 0;
}

void PageCache::note_size(InodeId inode, std::uint64_t end) {
  if (const auto file = files_.find(inode); file != files_.end()) {
    file->second.size_bytes = std::max(file->second.size_bytes, end);
  }
}

void PageCache::note_shrinking(InodeId inode, std::uint64_t size_bytes) {
  if (const auto file = files_.find(inode); file != files_.end()) {
    file->second.size_bytes = std::min(file->second.size_bytes, size_bytes);
  }
}

bool PageCache::has_outgrown(InodeId inode, std::uint64_t size_bytes) const {
  const auto file = files_.find(inode);
  return file != files_.end() && size_bytes > file->second.size_bytes;
}

Task<> PageCache::extend(InodeId inode, std::uint64_t size_bytes,
                         std::optional<std::byte> last_byte) {
  if (invalidator_ == nullptr || (!last_byte && files_.contains(inode))) co_return;
  gate_.spawn(
      run(inode, invalidator_->extend(inode, size_bytes, last_byte.value_or(std::byte{})), {}));
  co_await settle(inode);
  note_size(inode, size_bytes);
}

Task<> PageCache::run(InodeId inode, Task<> work, std::function<void()> done) {
  const auto entry = running_.emplace(inode, ++started_).first;
  co_await work;
  running_.erase(entry);
  changed_.notify_all();
  if (done) done();
}

Task<> PageCache::settle(InodeId inode) {
  const std::pair last(inode, started_);
  for (;;) {
    const auto oldest = running_.lower_bound({inode, 0});
    if (oldest == running_.end() || *oldest > last) co_return;
    co_await changed_.wait();
  }
}

}  // namespace covol
