// The host's memory.
#pragma once

#include <cstdint>

namespace covol {

// All of it, used or not. The largest number if the system does not tell.
std::uint64_t physical_memory_bytes();

// Gives what the process has freed back to the system, where the allocator would keep it. Blocks,
// for longer the more there is.
void release_free_memory();

}  // namespace covol
