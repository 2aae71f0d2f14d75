// Questions about sockets that the operating system answers more clearly than a library that fails.
#pragma once

#include <string>

#include "base/result.h"

namespace covol {

// Whether a TCP server could listen on "host:port" or "[host]:port" now. May block on name lookup.
// kNotFound: the host does not have that address.
Status check_can_listen(const std::string& address);

// Connects to a Unix socket and hangs up. kUnreachable: nobody listens. kAccessDenied: this user
// may not connect.
Status knock_on_unix_socket(const std::string& path);

}  // namespace covol
