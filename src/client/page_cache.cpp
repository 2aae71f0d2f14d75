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

Task<> PageCache::extend(InodeId inode, std::uint64_t size_bytes) {
  if (invalidator_ == nullptr || cached_handles_.contains(inode)) co_return;
  gate_.spawn(run(inode, invalidator_->extend(inode, size_bytes), {}));
  co_await settle(inode);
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
