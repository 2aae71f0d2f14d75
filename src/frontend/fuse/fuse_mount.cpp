#include "frontend/fuse/fuse_mount.h"

#include <unistd.h>

#include <system_error>

#include "base/log.h"
#include "frontend/fuse/guardian.h"
#include "frontend/fuse/mount_point.h"
#include "frontend/fuse/operations.h"
#include "frontend/fuse/page_cache.h"

namespace covol {
namespace {

// Then the loop's other work gets a turn, and the LUN the commands so far.
constexpr int kMaxRequestsPerTurn = 32;
constexpr int kMaxRequestsToCatchUp = 1024;

using SessionPointer = std::unique_ptr<fuse_session, decltype(&fuse_session_destroy)>;

SessionPointer make_session(fuse::Operations& operations) {
  fuse_args arguments{};
  fuse_opt_add_arg(&arguments, "covold");
  const fuse_lowlevel_ops table = fuse::Operations::table();
  SessionPointer session(fuse_session_new(&arguments, &table, sizeof table, &operations),
                         &fuse_session_destroy);
  fuse_opt_free_args(&arguments);
  INVARIANT(session != nullptr);
  return session;
}

Task<> off_the_loop(Loop& loop, std::function<void()> job) {
  const std::unique_ptr<Worker> worker = loop.make_worker();
  co_await worker->run(std::move(job));
}

class Mount final : public FuseMount {
 public:
  Mount(EventLoop& loop, Client& client, fuse::MountPoint point, std::string volume_name)
      : loop_(loop),
        client_(client),
        point_(std::move(point)),
        operations_(loop, client, std::move(volume_name)),
        session_(make_session(operations_)),
        page_cache_(loop, *session_, [this] { serve(kMaxRequestsToCatchUp); }),
        detaching_(loop) {
    // From here on the session owns the descriptor.
    const fuse_custom_io io = fuse::Operations::device_io();
    const int failure = fuse_session_custom_io(session_.get(), &io, point_.fd);
    INVARIANT(failure == 0);
  }
  ~Mount() override { INVARIANT(session_ == nullptr); }

  Task<> start() {
    guardian_.emplace(point_);
    co_await client_.set_invalidator(&page_cache_);
    watch_ = loop_.watch(point_.fd);
    await_requests();
  }

  Task<> detach() override {
    const Mutex::Permit permit = co_await detaching_.acquire();
    if (!std::exchange(attached_, false)) co_return;
    std::function<void()> job = [this] { fuse::detach(point_); };
    co_await off_the_loop(loop_, std::move(job));
  }

  Task<> stop() override {
    if (session_ == nullptr) co_return;
    co_await detach();
    // An invalidation may be waiting for a request, so those are served until it has ended.
    co_await client_.set_invalidator(nullptr);
    co_await page_cache_.drain();
    watch_.reset();
    co_await operations_.drain();
    session_.reset();
    std::function<void()> job = [this] { guardian_.reset(); };
    co_await off_the_loop(loop_, std::move(job));
  }

 private:
  void await_requests() {
    watch_->when_readable([this] {
      if (serve(kMaxRequestsPerTurn)) await_requests();
    });
  }

  // False once the connection is lost.
  bool serve(int limit) {
    for (int served = 0; served < limit; ++served) {
      const ByteSpan buffer = operations_.request_buffer();
      const ssize_t bytes = read(point_.fd, buffer.data(), buffer.size());
      if (bytes < 0 && (errno == EINTR || errno == ENOENT)) continue;  // Withdrawn.
      if (bytes < 0 && errno == EAGAIN) break;
      if (bytes < 0) {
        lose_connection(errno);
        return false;
      }
      operations_.dispatch(*session_, static_cast<std::size_t>(bytes));
      // The first request initialises the connection.
      if (!std::exchange(initialised_, true)) fuse::set_readahead(point_, fuse::kMaxTransferBytes);
    }
    return true;
  }

  void lose_connection(int error) {
    fuse_session_exit(session_.get());
    // Its device number is free for another mount now, so detach() could no longer tell them apart.
    if (!std::exchange(attached_, false)) return;
    log::error("{} was unmounted from outside ({}); restart covold to mount it again", point_.path,
               std::generic_category().message(error));
  }

  EventLoop& loop_;
  Client& client_;
  const fuse::MountPoint point_;
  fuse::Operations operations_;
  SessionPointer session_;
  fuse::PageCache page_cache_;
  std::unique_ptr<FdWatch> watch_;
  std::optional<fuse::Guardian> guardian_;
  Mutex detaching_;
  bool attached_ = true;
  bool initialised_ = false;
};

}  // namespace

Task<Result<std::unique_ptr<FuseMount>>> FuseMount::mount(EventLoop& loop, Client& client,
                                                          std::string path,
                                                          std::string volume_name) {
  Result<fuse::MountPoint> point = fuse::MountPoint{};
  std::function<void()> job = [&] { point = fuse::attach(path, volume_name); };
  co_await off_the_loop(loop, std::move(job));
  if (!point.ok()) co_return point.error();
  auto mount = std::make_unique<Mount>(loop, client, std::move(*point), std::move(volume_name));
  co_await mount->start();
  co_return std::unique_ptr<FuseMount>(std::move(mount));
}

}  // namespace covol
