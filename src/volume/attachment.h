// The parts of a volume that exist once the LUN has been found, and what they say about its state.
#pragma once

#include "client/volume_client.h"
#include "volume/office.h"
#include "volume/preflight.h"

namespace covol {

struct Attachment {
  Attachment(Loop& loop, PathSource& paths, Peers& peers, const VolumeConfig& its_config,
             VolumeClient& its_client, const Preflight& found);

  [[nodiscard]] VolumeMode mode() const;
  // Why the mode is not kDirect, then what else is wrong.
  [[nodiscard]] std::vector<std::string> reasons(const std::vector<PathState>& paths) const;
  [[nodiscard]] Candidacy candidacy() const;
  // Whether writes wait for this node's own barrier.
  [[nodiscard]] bool is_settling() const;
  [[nodiscard]] Duration cut_off_for() const;

  const VolumeConfig& config;
  VolumeClient& client;
  Lun lun;
  Route route;
  Heartbeat heartbeat;
  Office office;
  Gate users;  // The client and the office.
  Gate pulse;
};

}  // namespace covol
