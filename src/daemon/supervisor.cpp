#include "daemon/supervisor.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "cluster/cluster.h"
#include "platform/clock.h"
#include "platform/service_manager.h"
#include "platform/sockets.h"
#include "runtime/roll_call.h"

namespace covol {
namespace {

using namespace std::chrono_literals;

constexpr Duration kStartingInterval = 100ms;
constexpr Duration kRunningInterval = 1s;
constexpr Duration kIdleInterval = 1h;
// A node gives its volumes a second to report.
constexpr Duration kStandingLimit = 3s;
// A network that is broken for good must leave most of mount_wait to the volumes.
constexpr int kLateAddressDivisor = 4;
constexpr Duration kLateAddressLimit = 30s;
// Each sign of life gives a start this much more time, so that mount_wait may have any length.
constexpr std::chrono::microseconds kStartExtension = 2min;

Task<Result<NodeStanding>> take_standing(MemberParts& parts) {
  const NodeReport report = co_await parts.own_report(ReportScope::kStates);
  co_return standing_of(parts.registry(), parts.self, report);
}

NodeStanding ask_standing(Cluster& cluster) {
  const std::optional<Result<NodeStanding>> answer =
      cluster.inbox().block_on(cluster.as_member(take_standing), kStandingLimit);
  if (!answer) return {"the node is too busy to report", false};
  return answer->ok() ? **answer : NodeStanding{answer->error().message, true};
}

std::vector<std::string_view> tables_that_differ(const Config& running, Config read) {
  read.node.log_level = running.node.log_level;
  std::vector<std::string_view> tables;
  if (read.node != running.node) tables.emplace_back("[node]");
  if (read.cluster != running.cluster) tables.emplace_back("[cluster]");
  if (read.admin != running.admin) tables.emplace_back("[admin]");
  if (read.nbd != running.nbd) tables.emplace_back("[nbd]");
  if (read.metrics != running.metrics) tables.emplace_back("[metrics]");
  if (read.service != running.service) tables.emplace_back("[service]");
  if (read.iscsi != running.iscsi) tables.emplace_back("[iscsi]");
  return tables;
}

}  // namespace

Supervisor::Supervisor(const Config& config, const DaemonOptions& options, std::string unapplied)
    : config_(config),
      options_(options),
      ready_by_(boot_clock_now() + config.service.mount_wait),
      unapplied_(std::move(unapplied)) {
  std::signal(SIGPIPE, SIG_IGN);
  sigemptyset(&signals_);
  for (const int signal : {SIGTERM, SIGINT, SIGHUP, SIGUSR2}) sigaddset(&signals_, signal);
  pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
}

bool Supervisor::await_addresses() {
  const std::vector<std::string>& addresses = config_.cluster.addresses;
  const auto is_missing = [](const std::string& address) {
    return check_can_listen(address).is(Errc::kNotFound);
  };
  const NodeStanding waiting{
      fmt::format("waiting for this host to have the address {}; bring up its interface, or "
                  "correct cluster.addresses and restart covold",
                  fmt::join(addresses, " or "))};
  for (bool first = true; std::ranges::all_of(addresses, is_missing); first = false) {
    if (first) log::error("{}", waiting.line);
    announce(waiting);
    if (!pause(kRunningInterval)) return false;
  }
  // An address that is missing when the node starts to listen stays unused.
  const TimePoint deadline = std::min(
      ready_by_, boot_clock_now() +
                     std::min(config_.service.mount_wait / kLateAddressDivisor, kLateAddressLimit));
  for (bool first = true; boot_clock_now() < deadline; first = false) {
    const auto late = std::ranges::find_if(addresses, is_missing);
    if (late == addresses.end()) break;
    const NodeStanding lingering{
        fmt::format("waiting briefly for this host to have the address {} too", *late)};
    if (first) log::info("{}", lingering.line);
    announce(lingering);
    if (!pause(kStartingInterval)) return false;
  }
  return true;
}

Ending Supervisor::watch(Cluster& cluster, std::function<Status()> can_restart) {
  can_restart_ = std::move(can_restart);
  if (!options_.as_service) {
    while (pause(kIdleInterval)) {
    }
    return ending_;
  }
  while (pause(ready_ ? kRunningInterval : kStartingInterval)) {
    if (call_the_roll()) announce(ask_standing(cluster));
  }
  return ending_;
}

bool Supervisor::pause(Duration length) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(length);
  const timespec limit{.tv_sec = seconds.count(),
                       .tv_nsec = std::chrono::nanoseconds(length - seconds).count()};
  const int signal = sigtimedwait(&signals_, nullptr, &limit);
  if (signal == SIGHUP) reload();
  if (signal == SIGUSR2) {
    if (const Status possible = can_restart_(); !possible.ok()) {
      log::error("not restarting: {}; mend that, or stop covold and start it again",
                 possible.error().message);
      return true;
    }
    log::info("restarting");
    if (options_.as_service) notify_service_manager("STATUS=restarting");
    ending_ = Ending::kRestart;
    return false;
  }
  if (signal != SIGTERM && signal != SIGINT) return true;
  log::info("stopping");
  if (options_.as_service) notify_service_manager("STOPPING=1\nSTATUS=stopping");
  return false;
}

void Supervisor::reload() {
  const Result<Config> read = load_config(options_.config_path);
  if (!read.ok()) {
    log::error("keeping the running configuration: {}", read.error().message);
    return;
  }
  log::set_level(read->node.log_level);
  log::info("reloaded {}", options_.config_path);
  unapplied_.clear();
  const std::vector<std::string_view> tables = tables_that_differ(config_, *read);
  if (tables.empty()) return;
  unapplied_ = fmt::format("the changes in {} wait for a restart", fmt::join(tables, ", "));
  log::warning("{}", unapplied_);
}

void Supervisor::announce(const NodeStanding& standing) {
  std::string news = "WATCHDOG=1\nSTATUS=" + printable(standing.line);
  if (!unapplied_.empty()) news += "; " + unapplied_;
  if (!ready_ && (standing.settled || boot_clock_now() >= ready_by_)) {
    ready_ = true;
    news += "\nREADY=1";
    if (!standing.settled) {
      log::warning("other services wait no longer, as mount_wait ({}) has passed: {}",
                   format_duration(config_.service.mount_wait), standing.line);
    }
  }
  if (!ready_) news += fmt::format("\nEXTEND_TIMEOUT_USEC={}", kStartExtension.count());
  notify_service_manager(news);
}

}  // namespace covol
