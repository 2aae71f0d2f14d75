// A socket that serves one export as a vhost-user-blk device, to one front end at a time. Call it
// only from the export's loop.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "frontend/block/file_export.h"
#include "runtime/estate.h"
#include "runtime/event_loop.h"

namespace covol::vhost {

struct ServerSpec {
  std::string name;
  std::string path;
  std::optional<std::uint32_t> group;  // May connect, besides the process's own user.
  bool read_only = false;
  std::shared_ptr<FileExport> disk;
  Estate* estate = nullptr;
  std::string parcel_name;
};

class Server {
 public:
  static std::unique_ptr<Server> make(EventLoop& loop, ServerSpec spec);
  // After stop(), on any thread.
  virtual ~Server() = default;

  // Makes the socket. Refuses a path that another program serves, or that is not a socket.
  virtual Task<Status> listen() = 0;
  // Admits front ends, first the one that an earlier process has left. Until it has its socket, it
  // keeps trying to make it.
  virtual void start() = 0;
  // Why it has no socket, or nothing.
  [[nodiscard]] virtual const std::string& problem() const = 0;
  // Ends the connection, waits for its requests, and removes the socket. Calls may overlap.
  virtual Task<> stop() = 0;
  // Leaves the front end to the next process. Nothing else may follow.
  virtual void freeze() = 0;
};

}  // namespace covol::vhost
