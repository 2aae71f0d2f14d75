// The real parts behind the interfaces that the cluster declares.
#pragma once

#include <memory>

#include "cluster/host.h"
#include "daemon/config.h"

namespace covol {

std::unique_ptr<LunFinder> make_iscsi_finder(const Config::Iscsi& config);
// Makes the folder if need be. Null in a build without FUSE.
Result<std::unique_ptr<Mounter>> make_mounter(const std::string& mount_root, Estate* estate);
// See frontend/fuse/seal.h. The folder must exist. Refuses one that holds anything but volumes.
Status seal_mount_root(const std::string& mount_root, const std::vector<std::string>& volume_names);
// Those of every daemon of this host. Live mounts stay.
Status clear_dead_mounts();
// Listens at once. Destroy it once its files are closed, and before their threads are joined.
Result<std::unique_ptr<Exporter>> make_exporter(const Config& config, Estate* estate);

}  // namespace covol
