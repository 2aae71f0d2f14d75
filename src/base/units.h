// Sizes and durations as people type them. Case and the space before the unit do not matter.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/result.h"
#include "base/types.h"

namespace covol {

// "4096", "2G", "2GiB", "2 gib", "1.5T". Every unit is a power of 1024, "GB" too.
Result<std::uint64_t> parse_size(std::string_view text);

// "250ms", "4s", "1.5 hours", "1h30m", "7d". Only zero needs no unit.
Result<Duration> parse_duration(std::string_view text);

// In the largest unit that is exact, so that parse_duration() reads it back: "90s", "2h".
std::string format_duration(Duration duration);

}  // namespace covol
