#pragma once

#include <memory>

#include "runtime/loop.h"

namespace covol {

// A Worker with a thread of its own.
std::unique_ptr<Worker> make_thread_worker(Loop& loop);

}  // namespace covol
