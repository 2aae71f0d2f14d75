// A Channel whose loop reads, writes and encrypts by itself, so that a frame crosses no thread.
// Only for the .cpp files of `rpc`.
#pragma once

#include "rpc/stream.h"

namespace covol::rpc {

// The stream need not have begun.
std::unique_ptr<Channel> make_socket_channel(EventLoop& loop, std::shared_ptr<Stream> stream);

}  // namespace covol::rpc
