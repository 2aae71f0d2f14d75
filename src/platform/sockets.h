// Questions about sockets that the operating system answers more clearly than a library that fails.
#pragma once

#include <string>

#include "base/result.h"
#include "base/types.h"

struct sockaddr;

namespace covol {

struct Endpoint {
  [[nodiscard]] const sockaddr* name() const {
    return reinterpret_cast<const sockaddr*>(bytes.data());
  }
  [[nodiscard]] unsigned length() const { return static_cast<unsigned>(bytes.size()); }

  Bytes bytes;
};

// Each that "host:port" or "[host]:port" stands for, once. Blocks if it has to look a name up.
// Without `may_block`, a name is an error.
Result<std::vector<Endpoint>> resolve_address(const std::string& address, bool may_block);

// Whether a TCP server could listen on "host:port" or "[host]:port" now. May block on name lookup.
// kNotFound: the host does not have that address.
Status check_can_listen(const std::string& address);

// Connects to a Unix socket and hangs up. kUnreachable: nobody listens. kAccessDenied: this user
// may not connect.
Status knock_on_unix_socket(const std::string& path);

}  // namespace covol
