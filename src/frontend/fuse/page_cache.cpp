#include "frontend/fuse/page_cache.h"

#include <fuse_lowlevel.h>

namespace covol::fuse {
namespace {

constexpr Duration kPatience = std::chrono::milliseconds(10);
constexpr std::size_t kMaxWorkers = 1024;

// It fails only where the kernel does not know the inode, and so has nothing cached.
void drop_pages(fuse_session& session, InodeId inode, Range blocks) {
  constexpr std::uint64_t kMaxBlocks = kMaxFileBytes / kBlockBytes;
  const std::uint64_t begin = std::min(blocks.begin, kMaxBlocks);
  const std::uint64_t end = std::min(blocks.end, kMaxBlocks);
  if (begin >= end) return;
  fuse_lowlevel_notify_inval_inode(&session, raw(inode), static_cast<off_t>(begin * kBlockBytes),
                                   static_cast<off_t>((end - begin) * kBlockBytes));
}

// Storing a byte is the one way to raise the kernel's idea of a size. No grant covers that byte, so
// its page is dropped again.
void raise_size(fuse_session& session, InodeId inode, std::uint64_t size_bytes, std::byte last) {
  if (size_bytes == 0) return;
  fuse_bufvec data{.count = 1, .buf = {{.size = 1, .mem = &last}}};
  fuse_lowlevel_notify_store(&session, raw(inode), static_cast<off_t>(size_bytes - 1), &data,
                             FUSE_BUF_NO_SPLICE);
  drop_pages(session, inode, {blocks_for(size_bytes) - 1, blocks_for(size_bytes)});
}

}  // namespace

PageCache::PageCache(Loop& loop, fuse_session& session, std::function<void()> serve_queued)
    : loop_(loop), session_(session), serve_queued_(std::move(serve_queued)), gate_(loop) {}

Task<> PageCache::invalidate(InodeId inode, Range blocks) {
  return run([=, this] { drop_pages(session_, inode, blocks); });
}

Task<> PageCache::extend(InodeId inode, std::uint64_t size_bytes, std::byte last_byte) {
  return run([=, this] { raise_size(session_, inode, size_bytes, last_byte); });
}

Task<> PageCache::run(std::function<void()> notify) {
  if (frozen_ || fuse_session_exited(&session_) != 0) co_return;
  Event done(loop_);
  queue_.push_back({std::move(notify), &done});
  if (*busy_workers_ == 0) {
    gate_.spawn(work_off_queue());
  } else if (!watching_) {
    gate_.spawn(add_workers_while_stuck());
  }
  co_await done.wait();
}

Task<> PageCache::work_off_queue() {
  ++*busy_workers_;
  std::unique_ptr<Worker> worker = idle_worker_ ? std::move(idle_worker_) : loop_.make_worker();
  while (!queue_.empty()) {
    const Job job = queue_.front();
    queue_.pop_front();
    ++jobs_taken_;
    co_await worker->run(job.notify);
    job.done->set();
  }
  idle_worker_ = std::move(worker);
  --*busy_workers_;
}

Task<> PageCache::add_workers_while_stuck() {
  watching_ = true;
  while (!queue_.empty()) {
    const std::uint64_t taken = jobs_taken_;
    co_await sleep(loop_, kPatience);
    const bool stuck = taken == jobs_taken_ && !queue_.empty();
    if (stuck && *busy_workers_ < kMaxWorkers) gate_.spawn(work_off_queue());
  }
  watching_ = false;
}

}  // namespace covol::fuse
