// Runs another program.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/result.h"

namespace covol {

struct ProgramCall {
  std::vector<std::string> arguments;  // The first is looked up in PATH. No shell sees them.
  std::map<std::string, std::string> environment;  // On top of this process's own.
  bool output_to_errors = false;  // For --json, which needs standard output to itself.
};

// Waits for its end. It shares the terminal, so it can ask for a password, and Ctrl-C reaches it.
// An error says how it failed, as in "exited with status 3", and leaves naming it to the caller.
Status run_program(const ProgramCall& call);

}  // namespace covol
