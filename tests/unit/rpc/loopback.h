// For tests that run real servers on loopback.
#pragma once

#include <arpa/inet.h>
#include <fmt/core.h>
#include <sys/socket.h>

#include <random>

#include "platform/files.h"
#include "runtime/loop_thread.h"
#include "support/catch.h"

namespace covol::test {

// Only a test that has already failed waits this long.
inline constexpr Duration kPatience = std::chrono::minutes(1);

// A free port, on a loopback address that no other program is likely to use.
inline std::string unused_address() {
  std::random_device random;
  const std::string host =
      fmt::format("127.{}.{}.{}", 1 + random() % 254, random() % 256, 1 + random() % 254);
  sockaddr_in name{.sin_family = AF_INET};
  REQUIRE(::inet_pton(AF_INET, host.c_str(), &name.sin_addr) == 1);
  socklen_t length = sizeof name;
  const UniqueFd socket(::socket(AF_INET, SOCK_STREAM, 0));
  REQUIRE(::bind(socket.get(), reinterpret_cast<sockaddr*>(&name), length) == 0);
  REQUIRE(::getsockname(socket.get(), reinterpret_cast<sockaddr*>(&name), &length) == 0);
  return fmt::format("{}:{}", host, ntohs(name.sin_port));
}

template <typename T>
T run_on(LoopThread& thread, Task<T> task) {
  std::optional<T> result = thread.inbox().block_on(std::move(task), kPatience);
  INVARIANT(result.has_value());
  return std::move(*result);
}

}  // namespace covol::test
