// A volume as a mounted file system of type fuse.covol. Create, call and destroy it on the volume's
// loop, which also serves its requests. That thread must never touch the mount itself.
//
// If somebody else unmounts it, it is mounted again as soon as the kernel has let go of it.
#pragma once

#include <memory>
#include <string>

#include "client/client.h"
#include "runtime/estate.h"
#include "runtime/event_loop.h"

namespace covol {

struct MountSpec {
  std::string path;
  std::string volume_name;
  Estate* estate = nullptr;  // Without one, the mount ends with this process.
  std::string parcel_prefix{};
};

class FuseMount {
 public:
  // Makes the folder `path` if need be. Clears a dead mount that a killed daemon left there, but
  // refuses to cover a live one. `client` must outlive the mount.
  static Task<Result<std::unique_ptr<FuseMount>>> mount(EventLoop& loop, Client& client,
                                                        MountSpec spec);
  // Goes on with the mount that an earlier process has left, wherever that is. The client must have
  // that process's handles. Null if there is no such mount, or it had to be broken.
  static Task<std::unique_ptr<FuseMount>> resume(EventLoop& loop, Client& client, MountSpec spec);
  // Only after stop() has ended.
  virtual ~FuseMount() = default;

  // Why it is not in the file tree, unless by detach(). Empty if it is there.
  [[nodiscard]] virtual std::string absence() const = 0;
  // Takes the mount out of the file tree, so that no new users arrive. Open files are still served.
  virtual Task<> detach() = 0;
  // Detaches, answers the requests under way and cuts off the remaining users. Call it once
  // Volume::stop() has made every call of the client fail; then it does not hang.
  virtual Task<> stop() = 0;

  // No thread waits in the kernel for a request to be answered, so the process could end.
  [[nodiscard]] virtual bool is_at_rest() const = 0;
  // Leaves the mount, and the requests under way, to the next process. Nothing else may follow.
  virtual void freeze() = 0;
};

}  // namespace covol
