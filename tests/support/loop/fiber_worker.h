#pragma once

#include <memory>

#include "runtime/loop.h"

namespace covol::test {

// A Worker that runs its jobs on the loop's own thread, on a stack of their own.
std::unique_ptr<Worker> make_fiber_worker(Loop& loop);

}  // namespace covol::test
