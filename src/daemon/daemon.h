// covold: assembles a node from its configuration, and takes it apart again.
#pragma once

#include <string>

#include "base/result.h"
#include "daemon/config.h"

namespace covol {

struct DaemonOptions {
  std::string config_path{kDefaultConfigPath};  // Read again at SIGHUP.
  bool as_service = false;
};

// Serves until SIGTERM or SIGINT, and fails only if it cannot start. Call it before any thread is
// started. Ends the process itself if stopping takes too long, and at SIGUSR2, when it leaves its
// clients to the next process.
Status run_daemon(const DaemonOptions& options);

}  // namespace covol
