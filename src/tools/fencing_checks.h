// What Covol's safety needs of an array, as scripts for a Trial. Each starts on a LUN without keys.
#pragma once

#include <span>
#include <string_view>

#include "tools/trial.h"
#include "tools/validate_lun.h"

namespace covol {

struct FencingCheck {
  std::string_view name;
  std::string_view promise;
  Task<> (*script)(Trial&);
  bool quick = false;        // Part of every `volume create`.
  bool needs_hosts = false;  // Means nothing where the array takes the actors for one host.
  int rounds = 1;
};

std::span<const FencingCheck> fencing_checks();

// Whether the array treats the actors as different hosts, and keeps out one without a key.
Task<> check_reserving(Trial& trial);
// Touches nothing of anybody else's, so it is safe on a LUN that is in use.
Task<> check_absent_key(Trial& trial);

// kFenced only if the holder's UNMAP works, and that of a host without a key is refused and changes
// nothing.
Task<UnmapFencing> measure_unmap(Trial& trial);
// Fills in `unmap` and `volatile_cache`.
Task<> measure_traits(Trial& trial, Validation& validation);

}  // namespace covol
