#pragma once

#include <fmt/core.h>

#include "cluster/registry.h"
#include "security/secrets.h"
#include "support/catch.h"

namespace covol::test {

inline NodeProfile profile_of(int number) {
  return {fmt::format("node{}", number),
          {fmt::format("192.0.2.{}:{}", number % 256, 7440 + number / 256)},
          fmt::format("iqn.2026-01.example:node{}", number)};
}

// With nodes node0, node1…, whose ids are their numbers.
inline Registry registry_of(std::uint16_t nodes) {
  Registry registry = value_of(found_cluster(random_uuid(), "lab", random_uuid(), profile_of(0)));
  for (std::uint16_t id = 1; id < nodes; ++id) {
    registry.nodes.push_back({NodeId{id}, random_uuid(), profile_of(id), {}});
  }
  return registry;
}

}  // namespace covol::test
