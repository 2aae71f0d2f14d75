#pragma once

#include <string>

#include "base/result.h"

namespace covol::config {

// A small text file, however an editor saved it, as UTF-8 with "\n" line ends and no byte order
// mark. The error is the bare cause: it shows neither the path nor the contents.
Result<std::string> read_text_file(const std::string& path);

}  // namespace covol::config
