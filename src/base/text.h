// Text on its way to people.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace covol {

// Valid UTF-8 without control characters: every other byte becomes \xNN.
std::string printable(std::string_view text);

// "512 B", "2 GiB", "1.5 TiB".
std::string format_size(std::uint64_t bytes);

}  // namespace covol
