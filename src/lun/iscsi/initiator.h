// iSCSI: finds LUNs behind the configured portals, and opens sessions to them. Only configured
// portals are used, whatever others a target advertises, so a LUN has at most one path per portal.
// A portal may redirect a login.
//
// Everything here lives on the EventLoop that it is given; loops on other threads may do the same
// at the same time. The process must ignore SIGPIPE.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lun/lun_info.h"
#include "lun/path.h"
#include "runtime/event_loop.h"

namespace covol::iscsi {

struct Credentials {
  std::string user;
  std::string secret;
};

struct Portal {
  std::string address;  // "10.1.0.10", "array:3260" or "[fd00::10]:3260".
  std::optional<Credentials> chap;
  std::optional<Credentials> target_chap;  // For mutual CHAP; needs `chap`.
};

// The most that libiscsi offers to send along with a command. The rest of a larger write queues up
// as Data-Out, and if the target pings meanwhile, libiscsi 1.19 misnumbers its answer and hangs up.
inline constexpr std::uint32_t kImmediateDataBytes = 256 * 1024;

struct Initiator {
  std::string name;
  // Makes the node's session identities (ISIDs). It must stay the same across restarts, and should
  // differ between nodes: the node's reservation key will do. Probes and discovery do not use it.
  std::uint64_t session_seed = 0;
  std::optional<std::uint64_t> max_transfer_bytes;
  std::vector<Portal> portals;
};

struct LunAddress {
  std::string portal;
  std::string target;
  std::uint16_t number = 0;
};

struct DiscoveredLun {
  LunInfo info;
  std::vector<LunAddress> paths;
};

struct PortalProblem {
  std::string portal;
  std::string message;  // A sentence that names the portal, the cause and the remedy.
};

struct Discovery {
  std::vector<DiscoveredLun> luns;  // Disks only, ordered by id.
  std::vector<PortalProblem> problems;
};

// Asks all portals side by side, changes nothing, and ends within a bounded time.
Task<Discovery> discover(EventLoop& loop, Initiator initiator);

// One path per portal. Opening it looks for the LUN behind that portal, unless it is still where it
// was last time, and fails with kNotFound if the portal does not offer it. Destroy the source only
// when no open() is in flight; the paths that it opened do not depend on it.
std::unique_ptr<PathSource> make_path_source(EventLoop& loop, Initiator initiator,
                                             std::string lun_id);

}  // namespace covol::iscsi
