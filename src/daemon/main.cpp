#include <fmt/core.h>

#include <CLI/CLI.hpp>

#include "base/text.h"
#include "daemon/daemon.h"
#include "platform/version.h"

namespace {

constexpr int kFailure = 1;
constexpr int kWrongUsage = 2;

int fail(std::string_view message, int status) {
  fmt::print(stderr, "covold: {}\n", covol::printable(message));
  return status;
}

}  // namespace

int main(int argc, char** argv) {
  std::string config_path(covol::kDefaultConfigPath);
  bool only_check = false;
  CLI::App app("Serves Covol's shared volumes on this host. SIGTERM stops it cleanly.", "covold");
  app.add_option("--config", config_path, "The configuration file")
      ->type_name("FILE")
      ->capture_default_str();
  app.add_flag("--check-config", only_check, "Only check the configuration file");
  app.set_version_flag("--version", fmt::format("covold {}", covol::program_version()));
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    return fail(fmt::format("{}; see 'covold --help'", error.what()), kWrongUsage);
  }

  const covol::Result<covol::Config> config = covol::load_config(config_path);
  if (!config.ok()) return fail(config.error().message, kFailure);
  if (only_check) {
    fmt::print("{} is valid\n", covol::printable(config_path));
    return 0;
  }
  covol::log::set_level(config->node.log_level);
  const covol::Status served = covol::run_daemon(*config);
  return served.ok() ? 0 : fail(served.error().message, kFailure);
}
