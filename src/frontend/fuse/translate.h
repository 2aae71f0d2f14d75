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
// The bits that a write by an unprivileged user takes from this file.
std::uint32_t set_id_bits(const Attributes& attributes);

}  // namespace covol::fuse
