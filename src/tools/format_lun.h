// Turns a LUN into an empty volume.
#pragma once

#include <functional>
#include <string>

#include "lun/path.h"
#include "runtime/loop.h"

namespace covol {

struct FormatRequest {
  Uuid cluster;
  Uuid volume;
  std::string volume_name;
  std::string lun_id;
  NodeId self{};
  bool force = false;  // Format whatever the LUN holds, and take a foreign reservation.
  // If set, it has the last word: it runs once the LUN is known to be ours to take.
  std::function<Task<Status>()> check_array = nullptr;
};

// Refuses, changing nothing, a LUN that is too small or that may be somebody else's. The caller
// must refuse a LUN that its cluster already uses. On success this node's key holds the
// reservation, so this node becomes the first coordinator.
Task<Status> format_lun(Loop& loop, PathSource& paths, FormatRequest request);

}  // namespace covol
