// What a node makes sure of before it registers on a LUN. It changes nothing there.
#pragma once

#include "format/slot.h"
#include "volume/volume.h"

namespace covol {

struct Preflight {
  LunInfo lun;
  Slot own_slot;
};

// Fails unless the LUN holds this very volume, in a format that we know, and no other process is
// writing this node's heartbeat slot. A node with no path looks through the coordinator.
// `predecessor` is a process that is known to have ended, as the slot names it; or zero.
Task<Result<Preflight>> run_preflight(Loop& loop, PathSource& paths, Peers& peers,
                                      const VolumeConfig& config, std::uint64_t predecessor,
                                      Cancellation cancellation);

}  // namespace covol
