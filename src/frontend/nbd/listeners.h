// Listening sockets, and those of their clients. None of them blocks.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "platform/files.h"

namespace covol::nbd {

struct UnixListener {
  UniqueFd lock;  // Keeps a second daemon off the path.
  UniqueFd socket;
};

// Replaces a socket that nobody serves.
Result<UnixListener> listen_on_path(const std::string& path, std::optional<std::uint32_t> group);
// One for each address of the host that this machine has.
Result<std::vector<UniqueFd>> listen_on_address(const std::string& address);

// Invalid if nobody is waiting. An error means that the process is short of something.
Result<UniqueFd> accept_client(int listener, bool tcp);

}  // namespace covol::nbd
