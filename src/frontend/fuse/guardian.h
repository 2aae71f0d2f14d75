// A child process that breaks a mount's connection if the daemon dies.
//
// The kernel does that when the daemon's last thread ends. But a thread that is invalidating pages
// cannot be killed while a request has one of them locked, and the dead daemon never answers that
// request. The mount would hang, and the daemon keep its ports and locks, until `umount -f`.
#pragma once

#include "frontend/fuse/mount_point.h"

namespace covol::fuse {

class Guardian {
 public:
  // The child acts when the process begins to dump core, or when the calling thread ends. So that
  // thread must outlive this object.
  explicit Guardian(const MountPoint& mount);
  Guardian(const Guardian&) = delete;
  Guardian& operator=(const Guardian&) = delete;
  ~Guardian();  // Ends the child, and waits for it.

 private:
  pid_t child_ = -1;
};

}  // namespace covol::fuse
