// How a volume's stream begins, on a TCP connection of its own to a cluster address. The caller
// sends kStreamMark, which no TLS client sends first. Mutual TLS follows, and then frames, of which
// the first is a Greeting.
#pragma once

#include "protocol/peers.h"

namespace covol::rpc {

inline constexpr std::byte kStreamMark{'C'};
inline constexpr std::size_t kMaxGreetingBytes = kKiB;
// From the connection to the Greeting.
inline constexpr Duration kGreetingLimit = std::chrono::seconds(10);

struct Greeting {
  std::uint32_t protocol = 0;
  Uuid volume;
  Lane lane{};
  std::uint64_t line = 0;  // The stream ends when pulses with this number stop coming.

  static auto fields(auto& self) {
    return std::tie(self.protocol, self.volume, self.lane, self.line);
  }
};

}  // namespace covol::rpc
