#pragma once

#include <cstdint>
#include <cstdlib>
#include <string>
#include <vector>

namespace covol::test {

// `count` seeds from `first` on; or only COVOL_SEED, to look into a failure.
inline std::vector<std::uint64_t> seeds(std::uint64_t first, std::uint64_t count) {
  if (const char* chosen = std::getenv("COVOL_SEED")) return {std::stoull(chosen)};
  std::vector<std::uint64_t> all;
  for (std::uint64_t seed = first; seed < first + count; ++seed) all.push_back(seed);
  return all;
}

}  // namespace covol::test
