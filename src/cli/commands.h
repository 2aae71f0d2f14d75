#pragma once

#include <string>

#include "cli/invocation.h"

namespace covol::cli {

// Carries the command out, and returns what belongs on standard output.
Result<std::string> run(const Invocation& invocation);

}  // namespace covol::cli
