// What the cluster needs from the host that it runs on. The daemon supplies it.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "client/client.h"
#include "cluster/exporter.h"
#include "cluster/network.h"
#include "lun/lun_info.h"
#include "lun/path.h"
#include "runtime/estate.h"
#include "runtime/loop_thread.h"

namespace covol {

struct FoundLun {
  LunInfo info;
  std::vector<std::string> paths;  // For people.
};

struct FoundLuns {
  std::vector<FoundLun> luns;         // In order of id.
  std::vector<std::string> problems;  // Each with its cause and remedy.
  bool any_portal_works = false;
};

// May be called from several loops at once.
class LunFinder {
 public:
  virtual ~LunFinder() = default;

  // Ends within a bounded time.
  virtual Task<FoundLuns> discover(EventLoop& loop) = 0;
  // `key` is the node's, or zero if the paths are only for probing.
  std::unique_ptr<PathSource> paths_to(EventLoop& loop, const std::string& lun_id,
                                       ReservationKey key) {
    return paths_as(loop, lun_id, key, "");
  }
  // The same, as the initiator whose name is this node's followed by `name_suffix`.
  virtual std::unique_ptr<PathSource> paths_as(EventLoop& loop, const std::string& lun_id,
                                               ReservationKey key,
                                               std::string_view name_suffix) = 0;
};

// A volume in the host's file tree. It belongs to the volume's loop.
class Mount {
 public:
  // Only after stop() has ended.
  virtual ~Mount() = default;

  // Why the volume is not at its path at present, as after umount(8). Empty if it is.
  [[nodiscard]] virtual std::string absence() const = 0;
  // Admits no new users, and goes on serving the open files.
  virtual Task<> detach() = 0;
  // Cuts off the remaining users. Call it once the volume has stopped.
  virtual Task<> stop() = 0;
  // Whether the process could end now without anything hanging.
  [[nodiscard]] virtual bool is_at_rest() const = 0;
  // Leaves its users to the next process. Nothing else may follow.
  virtual void freeze() = 0;
};

// May be called from several loops at once.
class Mounter {
 public:
  virtual ~Mounter() = default;

  [[nodiscard]] virtual std::string path_of(const std::string& volume_name) const = 0;
  // Blocks. Removes the dead mounts that a crash has left, but for those of these volumes.
  virtual void clear_leftovers(const std::vector<std::string>& volume_names) = 0;
  // `client` must outlive the mount. The names of its parcels start with `parcel_prefix`.
  virtual Task<Result<std::unique_ptr<Mount>>> mount(EventLoop& loop, Client& client,
                                                     std::string volume_name,
                                                     std::string parcel_prefix) = 0;
  // The same, for the mount that an earlier process has left. Null if there is none.
  virtual Task<std::unique_ptr<Mount>> resume(EventLoop& loop, Client& client,
                                              std::string volume_name,
                                              std::string parcel_prefix) = 0;
};

// All of it must outlive the Cluster.
struct Host {
  NodeProfile profile;
  LoopThread& cluster_thread;
  std::vector<LoopThread*> volume_threads;
  Network& network;
  LunFinder& luns;
  Mounter* mounter = nullptr;    // None in a daemon that was built without FUSE.
  Exporter* exporter = nullptr;  // Without one, exports are refused.
  Estate* estate = nullptr;      // Without one, nothing outlives the process.
};

}  // namespace covol
