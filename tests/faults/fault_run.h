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

// Nodes, paths, clocks and the kind of target, as the seed has it.
ClusterShape shape_for(std::uint64_t seed);
RunReport run_with_faults(std::uint64_t seed, Profile profile, const ClusterShape& shape);

}  // namespace covol::test
