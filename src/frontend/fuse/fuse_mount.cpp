#include "frontend/fuse/fuse_mount.h"

#include "base/log.h"
#include "frontend/fuse/connection.h"

namespace covol {
namespace {

using fuse::Connection;

constexpr Duration kLookInterval = std::chrono::seconds(2);

class Mount final : public FuseMount {
 public:
  Mount(EventLoop& loop, Client& client, MountSpec spec, std::unique_ptr<Connection> first)
      : loop_(loop),
        client_(client),
        spec_(std::move(spec)),
        connection_(std::move(first)),
        changing_(loop),
        detached_(loop),
        keeping_(loop) {
    spec_.path = connection_->point().path;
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

  [[nodiscard]] bool is_at_rest() const override {
    return !connection_ || connection_->is_at_rest();
  }

  void freeze() override {
    detached_.set();
    if (connection_) connection_->freeze();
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
    co_await fuse::off_the_loop(loop_, std::move(job));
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
    Result<std::unique_ptr<Connection>> opened = co_await Connection::open(loop_, client_, spec_);
    if (opened.ok()) connection_ = std::move(*opened);
    set_absence(opened.ok() ? "" : opened.error().message);
  }

  void set_absence(std::string why) {
    if (why == absence_) return;
    absence_ = std::move(why);
    if (absence_.empty()) {
      log::info("{}: mounted again at {}", spec_.volume_name, spec_.path);
    } else {
      log::error("{}: {}", spec_.volume_name, absence_);
    }
  }

  EventLoop& loop_;
  Client& client_;
  MountSpec spec_;
  std::unique_ptr<Connection> connection_;  // None between one and the next.
  std::string absence_;
  Mutex changing_;  // The file tree.
  Event detached_;
  Gate keeping_;
};

}  // namespace

Task<Result<std::unique_ptr<FuseMount>>> FuseMount::mount(EventLoop& loop, Client& client,
                                                          MountSpec spec) {
  Result<std::unique_ptr<Connection>> opened = co_await Connection::open(loop, client, spec);
  if (!opened.ok()) co_return opened.error();
  auto mount = std::make_unique<Mount>(loop, client, std::move(spec), std::move(*opened));
  co_return std::unique_ptr<FuseMount>(std::move(mount));
}

Task<std::unique_ptr<FuseMount>> FuseMount::resume(EventLoop& loop, Client& client,
                                                   MountSpec spec) {
  std::unique_ptr<Connection> resumed = co_await Connection::resume(loop, client, spec);
  if (!resumed) co_return nullptr;
  log::info("{}: going on with the mount at {}", spec.volume_name, resumed->point().path);
  co_return std::make_unique<Mount>(loop, client, std::move(spec), std::move(resumed));
}

}  // namespace covol
