#pragma once

#include "base/types.h"

namespace covol {

// Monotonic time that keeps counting while the host is suspended, so that a lease runs out then.
TimePoint boot_clock_now();

}  // namespace covol
