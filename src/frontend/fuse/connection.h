// One connection to the kernel, from its mount to its end, which may come in a later process.
// Methods are as those of FuseMount.
#pragma once

#include "frontend/fuse/fuse_mount.h"
#include "frontend/fuse/guardian.h"
#include "frontend/fuse/operations.h"
#include "frontend/fuse/page_cache.h"

namespace covol::fuse {

Task<> off_the_loop(Loop& loop, std::function<void()> job);

class Connection {
 public:
  static Task<Result<std::unique_ptr<Connection>>> open(EventLoop& loop, Client& client,
                                                        MountSpec spec);
  // Null if there is none, or if it had to be broken.
  static Task<std::unique_ptr<Connection>> resume(EventLoop& loop, Client& client, MountSpec spec);

  Connection(EventLoop& loop, Client& client, MountPoint point, MountSpec spec);
  ~Connection() { INVARIANT(session_ == nullptr); }

  [[nodiscard]] const MountPoint& point() const { return point_; }
  [[nodiscard]] bool is_attached() const { return attached_; }

  Task<> detach();
  // Call it once the connection is lost, in place of stop(). The volume may still be running.
  Task<> clear_away();
  // Call it after detach().
  Task<> stop();

  [[nodiscard]] bool is_at_rest() const { return !page_cache_.is_busy(); }
  void freeze();

 private:
  Task<> start();
  void await_requests();
  // False once the connection is lost.
  bool serve(int limit);
  void note_initialised(Bytes request);
  // From now on it does not outlive this process.
  void leave_the_tree();

  EventLoop& loop_;
  Client& client_;
  const MountPoint point_;
  const MountSpec spec_;
  Operations operations_;
  std::unique_ptr<fuse_session, decltype(&fuse_session_destroy)> session_;
  PageCache page_cache_;
  std::unique_ptr<FdWatch> watch_;
  std::optional<Guardian> guardian_;
  bool attached_ = true;
  bool initialised_ = false;
  bool frozen_ = false;
};

}  // namespace covol::fuse
