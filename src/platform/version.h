#pragma once

#include <string_view>

namespace covol {

// The release that this program was built as: "0.1.0".
std::string_view program_version();

}  // namespace covol
