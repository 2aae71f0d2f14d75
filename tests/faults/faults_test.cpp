#include <malloc.h>

#include <algorithm>
#include <iostream>

#include "faults/fault_run.h"
#include "sim/seeds.h"
#include "support/catch.h"

namespace covol::test {
namespace {

constexpr std::uint64_t kSeeds = kSanitized ? 100 : 300;

// The random runs must get this far, or they prove less than they seem to.
constexpr std::array kRarePaths = {
    "takeover: the LUN had no reservation",
    "takeover: it still held the reservation",
    "takeover: the owner had stopped",
    "takeover: the owner was asked to hand over",
    "takeover: the owner had no path",
    "takeover: the owner's daemon was gone",
    "takeover: the owner was silent",
    "takeover: more nodes were cut off",
    "eviction: it has started afresh",
    "eviction: its daemon is gone",
    "eviction: it is silent",
    "eviction: it has not reclaimed",
    "eviction: it does not give back",
    "block-redirected",
    "file-redirected",
    "left",
    "daemon replaced",
    "daemon killed alone",
    "reservation command stalled",
    "block reused",
    "unmapped",
    "shared write",
    "lock lost",
    "snapshot",
    "restore",
    "error",
    "unsynced write lost",
};

RunReport run_seed(std::uint64_t seed) {
  return run_with_faults(seed, seed % 5 == 0 ? Profile::kGentle : Profile::kHarsh);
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
  if (chosen.size() < 300) return;
  for (const char* path : kRarePaths) {
    CAPTURE(path);
    CHECK(std::ranges::any_of(runs, [&](const auto& it) { return it.first.starts_with(path); }));
  }
}

TEST_CASE("random faults lose no data, on many seeds", "[.long]") {
  const std::vector<std::uint64_t> chosen = seeds(1, 10000);
  const Tally runs = run_seeds(chosen);
  std::cout << "Of " << chosen.size() << " runs, so many had:\n";
  for (const auto& [what, count] : runs) std::cout << count << '\t' << what << '\n';
}

TEST_CASE("a seed always gives the same faults and the same run") {
  for (const std::uint64_t seed : {3, 4, 5}) {
    const RunReport first = run_seed(seed);
    REQUIRE(run_seed(seed + 100).digest != first.digest);
    REQUIRE(run_seed(seed).digest == first.digest);
  }
}

}  // namespace covol::test
