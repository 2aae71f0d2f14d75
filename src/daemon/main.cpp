#include <fmt/core.h>

#include <CLI/CLI.hpp>

#include "base/log_journal.h"
#include "base/text.h"
#include "daemon/adapters.h"
#include "daemon/daemon.h"
#include "daemon/succession.h"
#include "platform/service_manager.h"
#include "platform/version.h"
#include "protocol/peers.h"

namespace {

constexpr int kFailure = 1;
constexpr int kWrongUsage = 2;

int fail(std::string_view message, int status) {
  fmt::print(stderr, "covold: {}\n", covol::printable(message));
  return status;
}

int exit_status_of(const covol::Status& outcome) {
  return outcome.ok() ? 0 : fail(outcome.error().message, kFailure);
}

int check(const std::string& config_path, std::uint32_t hand_over_version) {
  const covol::Result<covol::Config> config = covol::load_config(config_path);
  if (!config.ok()) return fail(config.error().message, kFailure);
  if (hand_over_version != covol::kHandOverVersion) {
    return fail(fmt::format("this covold reads hand-over format {}, not {}; drain the node, stop "
                            "the running covold, and start this one",
                            covol::kHandOverVersion, hand_over_version),
                kFailure);
  }
  fmt::print("{} is valid\n", covol::printable(config_path));
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  covol::DaemonOptions options;
  bool only_check = false;
  bool only_clear = false;
  bool only_format = false;
  std::uint32_t hand_over_version = covol::kHandOverVersion;
  CLI::App app(
      "Serves Covol's shared volumes on this host. SIGTERM stops it cleanly. SIGUSR2 makes it "
      "leave its clients to the next covold.",
      "covold");
  app.add_option("--config", options.config_path, "The configuration file")
      ->type_name("FILE")
      ->capture_default_str();
  app.add_flag("--check-config", only_check, "Only check the configuration file");
  app.add_option("--takes-over", hand_over_version,
                 "Also check that it can go on from a covold with this hand-over format")
      ->type_name("N")
      ->needs("--check-config");
  app.add_flag("--service", options.as_service,
               "Run as a system service: apply [service], and report to systemd");
  app.add_flag("--clear-dead-mounts", only_clear,
               "Only remove the mounts that a covold of this host has left when it died")
      ->excludes("--check-config", "--service");
  app.set_version_flag("--version", fmt::format("covold {} (peer protocol {})",
                                                covol::program_version(), covol::kProtocolVersion));
  app.add_flag("--hand-over-format", only_format, "Only print the format in which it hands over");
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    return fail(fmt::format("{}; see 'covold --help'", error.what()), kWrongUsage);
  }

  if (covol::standard_error_is_journal()) covol::log::use_journal_format();
  if (only_clear) return exit_status_of(covol::clear_dead_mounts());
  if (only_format) {
    fmt::print("{}\n", covol::kHandOverVersion);
    return 0;
  }
  if (only_check) return check(options.config_path, hand_over_version);
  return exit_status_of(covol::run_daemon(options));
}
