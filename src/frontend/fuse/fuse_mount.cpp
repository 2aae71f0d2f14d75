#include "frontend/fuse/fuse_mount.h"

#include <unistd.h>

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
constexpr Duration kLookInterval = std::chrono::seconds(2);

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

// One connection to the kernel, from its mount to its end. Methods are as those of FuseMount.
class Connection {
 public:
  static Task<Result<std::unique_ptr<Connection>>> open(EventLoop& loop, Client& client,
                                                        std::string path, std::string volume_name) {
    Result<fuse::MountPoint> point = fuse::MountPoint{};
    std::function<void()> job = [&] { point = fuse::attach(path, volume_name); };
    co_await off_the_loop(loop, std::move(job));
    if (!point.ok()) co_return point.error();
    auto connection =
        std::make_unique<Connection>(loop, client, std::move(*point), std::move(volume_name));
    co_await connection->start();
    co_return connection;
  }

  Connection(EventLoop& loop, Client& client, fuse::MountPoint point, std::string volume_name)
      : loop_(loop),
        client_(client),
        point_(std::move(point)),
        operations_(loop, client, std::move(volume_name)),
        session_(make_session(operations_)),
        page_cache_(loop, *session_, [this] { serve(kMaxRequestsToCatchUp); }) {
    // From here on the session owns the descriptor.
    const fuse_custom_io io = fuse::Operations::device_io();
    const int failure = fuse_session_custom_io(session_.get(), &io, point_.fd);
    INVARIANT(failure == 0);
  }
  ~Connection() { INVARIANT(session_ == nullptr); }

  [[nodiscard]] const fuse::MountPoint& point() const { return point_; }
  [[nodiscard]] bool is_attached() const { return attached_; }

  Task<> detach() {
    if (!std::exchange(attached_, false)) co_return;
    std::function<void()> job = [this] { fuse::detach(point_); };
    co_await off_the_loop(loop_, std::move(job));
  }

  // Call it once the connection is lost, in place of stop(). The volume may still be running.
  Task<> clear_away() {
    operations_.end_lock_waits();
    co_await stop();
    operations_.close_handles();
  }

  // Call it after detach().
  Task<> stop() {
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
  Task<> start() {
    guardian_.emplace(point_);
    co_await client_.set_invalidator(&page_cache_);
    watch_ = loop_.watch(point_.fd);
    await_requests();
  }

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
        lose_connection();
        return false;
      }
      operations_.dispatch(*session_, static_cast<std::size_t>(bytes));
      // The first request initialises the connection.
      if (!std::exchange(initialised_, true)) fuse::set_readahead(point_, fuse::kMaxTransferBytes);
    }
    return true;
  }

  void lose_connection() {
    fuse_session_exit(session_.get());
    // Its device number is free for another mount now, so detach() could no longer tell them apart.
    attached_ = false;
  }

  EventLoop& loop_;
  Client& client_;
  const fuse::MountPoint point_;
  fuse::Operations operations_;
  SessionPointer session_;
  fuse::PageCache page_cache_;
  std::unique_ptr<FdWatch> watch_;
  std::optional<fuse::Guardian> guardian_;
  bool attached_ = true;
  bool initialised_ = false;
};

class Mount final : public FuseMount {
 public:
  Mount(EventLoop& loop, Client& client, std::string volume_name, std::unique_ptr<Connection> first)
      : loop_(loop),
        client_(client),
        path_(first->point().path),
        volume_name_(std::move(volume_name)),
        connection_(std::move(first)),
        changing_(loop),
        detached_(loop),
        keeping_(loop) {
    keeping_.spawn(keep_mounted());
  }

  [[nodiscard]] std::string absence() const override {
    const bool just_lost = connection_ && !connection_->is_attached() && !detached_.is_set();
    return just_lost ? kLost : absence_;
  }

  Task<> detach() override {
    detached_.set();
    const Mutex::Permit permit = co_await changing_.acquire();
    if (connection_) co_await connection_->detach();
  }

  Task<> stop() override {
    co_await detach();
    co_await keeping_.drain();
    const std::unique_ptr<Connection> last = std::move(connection_);
    if (last) co_await last->stop();
  }

 private:
  static constexpr const char* kLost = "it was unmounted from outside, and is being mounted again";
  static constexpr const char* kInUse =
      "it was unmounted from outside, and is mounted again once its open files are closed";

  Task<> keep_mounted() {
    while (true) {
      co_await detached_.wait_for(kLookInterval);
      if (detached_.is_set()) co_return;
      if (connection_ && connection_->is_attached()) {
        co_await look_in_the_tree();
      } else {
        co_await mount_again();
      }
    }
  }

  // After `umount -l` the connection lasts while anybody uses it, and the kernel tells us nothing.
  Task<> look_in_the_tree() {
    bool gone = false;
    const fuse::MountPoint point = connection_->point();
    std::function<void()> job = [&] { gone = fuse::is_gone(point); };
    co_await off_the_loop(loop_, std::move(job));
    if (!detached_.is_set() && connection_->is_attached()) set_absence(gone ? kInUse : "");
  }

  Task<> mount_again() {
    const std::unique_ptr<Connection> lost = std::move(connection_);
    if (lost) {
      set_absence(kLost);
      // This waits out a pause of the volume, so detach() must not wait for it.
      co_await lost->clear_away();
    }
    const Mutex::Permit permit = co_await changing_.acquire();
    if (detached_.is_set()) co_return;
    Result<std::unique_ptr<Connection>> opened =
        co_await Connection::open(loop_, client_, path_, volume_name_);
    if (opened.ok()) connection_ = std::move(*opened);
    set_absence(opened.ok() ? "" : opened.error().message);
  }

  void set_absence(std::string why) {
    if (why == absence_) return;
    absence_ = std::move(why);
    if (absence_.empty()) {
      log::info("{}: mounted again at {}", volume_name_, path_);
    } else {
      log::error("{}: {}", volume_name_, absence_);
    }
  }

  EventLoop& loop_;
  Client& client_;
  const std::string path_;
  const std::string volume_name_;
  std::unique_ptr<Connection> connection_;  // None between one and the next.
  std::string absence_;
  Mutex changing_;  // The file tree.
  Event detached_;
  Gate keeping_;
};

}  // namespace

Task<Result<std::unique_ptr<FuseMount>>> FuseMount::mount(EventLoop& loop, Client& client,
                                                          std::string path,
                                                          std::string volume_name) {
  Result<std::unique_ptr<Connection>> opened =
      co_await Connection::open(loop, client, path, volume_name);
  if (!opened.ok()) co_return opened.error();
  auto mount = std::make_unique<Mount>(loop, client, std::move(volume_name), std::move(*opened));
  co_return std::unique_ptr<FuseMount>(std::move(mount));
}

}  // namespace covol
