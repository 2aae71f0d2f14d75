#include "base/checksum.h"

#include <xxhash.h>
#ifdef COVOL_XXHASH_DISPATCH
#include <xxh_x86dispatch.h>  // The same function, with the widest vectors that the processor has.
#endif

namespace covol {

std::uint64_t checksum(ByteView data, std::uint64_t seed) {
  return XXH3_64bits_withSeed(data.data(), data.size(), seed);
}

}  // namespace covol
