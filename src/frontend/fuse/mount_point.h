// The system calls that put a FUSE connection into the file tree and take it out. They may block,
// so they belong on a Worker.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "base/result.h"

namespace covol::fuse {

struct MountPoint {
  std::string path;  // Canonical.
  dev_t device = 0;  // Tells this mount from whatever else may be at the path later.
  int fd = -1;       // The connection, non-blocking. The caller closes it.
};

Result<MountPoint> attach(const std::string& path, const std::string& volume_name);
// Lazily. It also removes the empty folder, so that nobody writes to the local disk by mistake.
void detach(const MountPoint& mount);
// Whether no volume is on top at this canonical path. It sends no request to a mount.
bool is_gone(const MountPoint& mount);
// Removes the dead mounts in that folder and, if it is sealed itself, the empty sealed folders, but
// for those with these names.
void clear_leftovers(const std::string& root, const std::vector<std::string>& kept);
// The name of something in that folder that is neither a volume's mount nor has one of these names.
std::optional<std::string> find_stranger(const std::string& root,
                                         const std::vector<std::string>& volume_names);
// Removes every mount of this host whose daemon has died, and its folder.
Status clear_all_dead_mounts();
// Where the host allows it. The kernel resets this when the connection is initialised.
void set_readahead(const MountPoint& mount, std::size_t bytes);

}  // namespace covol::fuse
