// Drops file contents from the kernel's page cache.
//
// The kernel makes the caller wait for the requests that hold those pages, so this happens on
// workers. One is enough until it gets stuck; then others take over the rest of the queue.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "client/client.h"
#include "frontend/fuse/guardian.h"
#include "runtime/sync.h"

struct fuse_session;

namespace covol::fuse {

class PageCache final : public CacheInvalidator {
 public:
  // `serve_queued` starts on the requests that the kernel has queued.
  PageCache(Loop& loop, fuse_session& session, std::function<void()> serve_queued);

  Task<> invalidate(InodeId inode, Range blocks) override;
  Task<> extend(InodeId inode, std::uint64_t size_bytes, std::byte last_byte) override;
  void catch_up() override { serve_queued_(); }
  // Ends when no worker uses the session. Requests must be served meanwhile.
  Task<> drain() { return gate_.drain(); }
  [[nodiscard]] bool is_busy() const { return *busy_workers_ > 0; }
  [[nodiscard]] const SharedCount& busy_workers() const { return busy_workers_; }
  // Leaves further invalidations to the next process.
  void freeze() { frozen_ = true; }

 private:
  struct Job {
    std::function<void()> notify;
    Event* done;
  };

  Task<> run(std::function<void()> notify);
  Task<> work_off_queue();
  Task<> add_workers_while_stuck();

  Loop& loop_;
  fuse_session& session_;
  std::function<void()> serve_queued_;
  std::deque<Job> queue_;
  std::unique_ptr<Worker> idle_worker_;
  SharedCount busy_workers_;
  std::uint64_t jobs_taken_ = 0;
  bool watching_ = false;
  bool frozen_ = false;
  Gate gate_;
};

}  // namespace covol::fuse
