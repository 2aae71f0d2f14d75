#pragma once

#include <cstdint>

namespace covol {

// What becomes of an UNMAP from a host that is fenced.
enum class UnmapFencing : std::uint8_t { kUnknown, kUnsupported, kFenced, kNotFenced };

}  // namespace covol
