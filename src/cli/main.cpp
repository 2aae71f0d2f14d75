#include <iostream>

#include "base/text.h"
#include "cli/commands.h"

namespace {

constexpr int kFailure = 1;
constexpr int kWrongUsage = 2;

int fail(std::string_view message, int status) {
  std::cerr << "covol: " << covol::printable(message) << "\n";
  return status;
}

}  // namespace

int main(int argc, char** argv) {
  const auto invocation = covol::cli::parse_command_line({argv + 1, argv + argc});
  if (!invocation.ok()) return fail(invocation.error().message, kWrongUsage);
  const covol::Result<covol::cli::Output> output = covol::cli::run(*invocation);
  if (!output.ok()) return fail(output.error().message, kFailure);
  std::cout << output->text << std::flush;
  if (!std::cout) return fail("cannot write to standard output", kFailure);
  return output->verdict.ok() ? 0 : fail(output->verdict.error().message, kFailure);
}
