#pragma once

#include <string>

#include "cli/invocation.h"

namespace covol::cli {

struct Output {
  std::string text;  // For standard output.
  Status verdict;    // A command may have a report to show, and fail all the same.
};

// Carries the command out.
Result<Output> run(const Invocation& invocation);

}  // namespace covol::cli
