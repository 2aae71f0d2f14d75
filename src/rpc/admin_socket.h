// The admin API on a Unix socket, whose file permissions are its only access control.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "base/result.h"

namespace covol {
class Cluster;
}

namespace covol::rpc {

class AdminSocket {
 public:
  // Binds nothing yet. Refuses a path that another program serves, or that is not a socket.
  static Result<std::unique_ptr<AdminSocket>> reserve(const std::string& path);
  // Blocks until the calls being served have returned, and removes the socket.
  virtual ~AdminSocket() = default;

  // Serves the process's own user and `group`. Narrows the process's umask while it binds, so that
  // the socket is never open to others.
  virtual Status serve(Cluster& cluster, std::optional<std::uint32_t> group) = 0;
};

}  // namespace covol::rpc
