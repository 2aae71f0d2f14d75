// One run: load and faults, then healing, then a check of progress and of everything stored.
#pragma once

#include "faults/witness.h"

namespace covol::test {

enum class Profile : std::uint8_t { kHarsh, kGentle };

struct RunReport {
  std::string violation;  // Empty if there was none.
  Tally tally;
  std::uint64_t digest = 0;  // Of all that happened on the LUN.
};

// The seed picks the nodes, paths, clocks and kind of target too.
RunReport run_with_faults(std::uint64_t seed, Profile profile);

}  // namespace covol::test
