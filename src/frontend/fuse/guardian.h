// A child process that breaks a mount's connection if the daemon dies, and cannot end.
//
// A thread that is invalidating pages cannot be killed while a request has one of them locked, and
// the dead daemon never answers that request. The mount would hang, and the daemon keep its ports
// and locks from a successor, until `umount -f`.
#pragma once

#include <atomic>

#include "frontend/fuse/mount_point.h"

namespace covol::fuse {

// A count that child processes see too.
class SharedCount {
 public:
  SharedCount();
  SharedCount(const SharedCount&) = delete;
  SharedCount& operator=(const SharedCount&) = delete;
  ~SharedCount();

  [[nodiscard]] std::atomic<std::size_t>& operator*() const { return *count_; }

 private:
  std::atomic<std::size_t>* count_;
};

class Guardian {
 public:
  // The child starts to wait when the process begins to dump core, or the calling thread ends. So
  // that thread must outlive this object.
  Guardian(const MountPoint& mount, const SharedCount& invalidating);
  Guardian(const Guardian&) = delete;
  Guardian& operator=(const Guardian&) = delete;
  ~Guardian();  // Ends the child, and waits for it.

 private:
  pid_t child_ = -1;
};

}  // namespace covol::fuse
