#pragma once

#include <memory>
#include <utility>

#include "protocol/peers.h"
#include "runtime/loop.h"

namespace covol {

// Both ends of a stream within one loop: the coordinator's own node talks to it like any other.
std::pair<std::unique_ptr<Channel>, std::unique_ptr<Channel>> make_local_channel(Loop& loop);

}  // namespace covol
