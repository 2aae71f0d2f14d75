#include "base/checksum.h"

#include <xxhash.h>

namespace covol {

std::uint64_t checksum(ByteView data, std::uint64_t seed) {
  return XXH3_64bits_withSeed(data.data(), data.size(), seed);
}

}  // namespace covol
