// What a daemon inherits may be what made its predecessor crash, such as a request that is sent
// again. So crashes are counted, and after a few the inheritance is given up.
#pragma once

#include "runtime/estate.h"

namespace covol {

// Empties the estate if there have been too many lately, and counts this process's. SIGKILL is no
// crash. Call it once, before any client is taken from the estate, and before any thread starts.
void count_crashes(Estate& estate);

}  // namespace covol
