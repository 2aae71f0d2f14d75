// What the daemon's main thread does while the others serve: it takes the signals and, in a
// service, tells the service manager how the node is doing.
#pragma once

#include <csignal>
#include <functional>
#include <string>

#include "daemon/daemon.h"
#include "daemon/standing.h"

namespace covol {

class Cluster;

enum class Ending : std::uint8_t { kStop, kRestart };

class Supervisor {
 public:
  // Blocks its signals, in this thread and in all that it starts. The arguments must outlive it.
  Supervisor(const Config& config, const DaemonOptions& options, std::string unapplied);

  // Until the host has one of its cluster addresses, and then a while for the others. False if the
  // daemon is told to stop first.
  bool await_addresses();
  // Until the daemon is told to stop, or to restart and can.
  Ending watch(Cluster& cluster, std::function<Status()> can_restart);

 private:
  // False if the daemon is to end.
  bool pause(Duration length);
  void reload();
  // Also vouches that the daemon is alive.
  void announce(const NodeStanding& standing);

  const Config& config_;
  const DaemonOptions& options_;
  const TimePoint ready_by_;
  sigset_t signals_{};
  std::function<Status()> can_restart_ = [] { return Status{}; };
  Ending ending_ = Ending::kStop;
  bool ready_ = false;
  std::string unapplied_;  // What the last reload could not apply, as a sentence.
};

}  // namespace covol
