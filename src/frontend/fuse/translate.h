// Between the client's values and the kernel's.
#pragma once

#include <fuse_lowlevel.h>

#include <optional>

#include "client/client.h"

namespace covol::fuse {

struct stat to_stat(const Attributes& attributes);
// The kernel may keep neither the name nor the attributes.
fuse_entry_param to_entry(const Attributes& attributes);
struct statvfs to_statvfs(const SpaceUsage& usage);
// `to_set` has FUSE_SET_ATTR_ bits.
AttributeChange to_change(const struct stat& values, int to_set, WallTime now);
// Nothing for flags that are not supported.
std::optional<RenameMode> to_rename_mode(unsigned flags);
// An append's offset is not known to the kernel, so it bypasses the page cache like direct I/O.
OpenMode to_open_mode(int flags);
// Nothing for a mode of fallocate() that is not supported.
std::optional<SpaceChange> to_space_change(int mode, off_t offset, off_t length);

bool is_acl(std::string_view xattr_name);
// Whether Linux's own file systems would store it.
bool is_known_xattr(std::string_view name);

// Nothing for unlocking.
std::optional<LockType> to_lock_type(const struct flock& lock);
Range to_bytes(const struct flock& lock);
// A process id means something only on its own node, so that of another's is zero.
struct flock to_flock(const std::optional<HeldLock>& held, NodeId self);
// With no name if it cannot be looked at.
Process describe_process(pid_t id);

}  // namespace covol::fuse
