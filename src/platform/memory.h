// The host's memory.
#pragma once

#include <cstdint>

#include "base/result.h"

namespace covol {

// All of it, used or not. The largest number if the system does not tell.
std::uint64_t physical_memory_bytes();

// Keeps the process out of swap. A page is locked when it is first touched, so what is merely
// reserved costs nothing. Call it before any thread is started.
Status lock_memory();

// Gives what the process has freed back to the system, where the allocator would keep it. Blocks,
// for longer the more there is.
void release_free_memory();

// Keeps the buffers of large requests from going back to the system, and being faulted in again.
void reuse_large_buffers();

}  // namespace covol
