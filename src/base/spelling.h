// Forgiving what people type: letter case, and "did you mean".
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace covol {

// Changes ASCII letters only, whatever the locale.
std::string to_lower(std::string_view text);

// The one of `names` that takes the fewest edits to make from `typed`, ignoring case; the first of
// equals. One that contains `typed`, or is contained in it, counts as a near miss. Empty only if
// there are no names.
std::string nearest_name(std::string_view typed, std::span<const std::string> names);

}  // namespace covol
