#include <malloc.h>

#include <iostream>

#include "faults/fault_run.h"
#include "sim/seeds.h"
#include "support/catch.h"

namespace covol::test {
namespace {

#ifdef __OPTIMIZE__
constexpr std::uint64_t kSeeds = 300;
#else
constexpr std::uint64_t kSeeds = 30;
#endif

// Every fifth seed is gentle.
Profile profile_for(std::uint64_t seed) {
  return seed % 5 == 0 ? Profile::kGentle : Profile::kHarsh;
}

RunReport run_seed(std::uint64_t seed) {
  return run_with_faults(seed, profile_for(seed), shape_for(seed));
}

// Returns in how many of the runs each thing happened.
Tally run_seeds(const std::vector<std::uint64_t>& chosen) {
  // Each run would otherwise get its memory from the kernel anew.
  mallopt(M_TRIM_THRESHOLD, 256 * kMiB);
  mallopt(M_MMAP_THRESHOLD, 16 * kMiB);
  Tally runs;
  for (const std::uint64_t seed : chosen) {
    CAPTURE(seed);
    const RunReport report = run_seed(seed);
    CHECK(report.violation == "");
    for (const auto& [what, count] : report.tally) ++runs[what];
  }
  return runs;
}

}  // namespace

TEST_CASE("random faults lose no data, and the cluster recovers", "[random]") {
  const std::vector<std::uint64_t> chosen = seeds(1, kSeeds);
  const Tally runs = run_seeds(chosen);
  for (const auto& [what, count] : runs) std::cout << count << '\t' << what << '\n';
}

TEST_CASE("random faults lose no data, on many seeds", "[.long]") { run_seeds(seeds(1001, 10000)); }

TEST_CASE("a seed always gives the same faults and the same run") {
  for (const std::uint64_t seed : {3, 4, 5}) {
    const RunReport first = run_seed(seed);
    REQUIRE(run_seed(seed + 100).digest != first.digest);
    REQUIRE(run_seed(seed).digest == first.digest);
  }
}

}  // namespace covol::test
