#pragma once

#include <cstdint>

#include "base/types.h"

namespace covol {

// XXH3, 64 bits. Part of the disk format.
std::uint64_t checksum(ByteView data, std::uint64_t seed = 0);

}  // namespace covol
