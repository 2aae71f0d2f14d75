// A child process that breaks a mount's connection if the daemon dies, and cannot end.
//
// A thread that is invalidating pages cannot be killed while a request has one of them locked, and
// the dead daemon never answers that request. The mount would hang, and the daemon keep its ports
// and locks from a successor, until `umount -f`.
#pragma once

#include "frontend/fuse/mount_point.h"

namespace covol::fuse {

class Guardian {
 public:
  // The child starts to wait when the process begins to dump core, or the calling thread ends. So
  // that thread must outlive this object.
  explicit Guardian(const MountPoint& mount);
  Guardian(const Guardian&) = delete;
  Guardian& operator=(const Guardian&) = delete;
  ~Guardian();  // Ends the child, and waits for it.

 private:
  pid_t child_ = -1;
};

}  // namespace covol::fuse
