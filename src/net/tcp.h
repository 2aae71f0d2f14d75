// TCP sockets that do not block. An address is "host:port" or "[host]:port".
#pragma once

#include <string>
#include <vector>

#include "base/types.h"
#include "platform/listening.h"
#include "platform/sockets.h"

namespace covol::net {

// One for each address of the host that this machine has.
Result<std::vector<UniqueFd>> listen_on_address(const std::string& address);
// Like accept_caller().
Result<UniqueFd> accept_tcp(int listener, std::string_view who);
// The socket turns writable when the attempt has ended. Invalid if that has failed already.
UniqueFd start_connecting(const Endpoint& endpoint);

// The connection ends when something that it has to send is not taken for that long.
void limit_stalls(int socket, Duration limit);

}  // namespace covol::net
