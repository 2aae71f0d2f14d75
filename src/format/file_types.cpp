#include "format/file_types.h"

#include <fmt/core.h>

namespace covol {

Status check_file_name(const std::string& name) {
  if (name.size() > kMaxNameBytes) {
    return Error{Errc::kNameTooLong, fmt::format("a name has at most {} bytes", kMaxNameBytes)};
  }
  if (name.empty() || name == "." || name == ".." ||
      name.find_first_of(std::string_view("/\0", 2)) != std::string::npos) {
    return Error{Errc::kInvalidArgument,
                 "a name cannot be empty, \".\" or \"..\", or contain \"/\""};
  }
  return {};
}

}  // namespace covol
