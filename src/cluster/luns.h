// Looks at the LUNs that this node can reach, without changing them. It works before the node has a
// cluster. Every call ends within a bounded time.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cluster/host.h"

namespace covol {

struct LunListing {
  struct Entry {
    FoundLun lun;
    std::string contents;  // For people. Empty if it is blank.
  };
  std::vector<Entry> entries;
  std::vector<std::string> problems;
};

struct LunKeys {
  std::map<ReservationKey, std::uint32_t> registrations;
  std::optional<Reservation> reservation;
};

// Fails if no portal works.
Task<Result<LunListing>> list_luns(EventLoop& loop, LunFinder& finder);
// The id as the array spells it, of a LUN that this node reaches.
Task<Result<std::string>> resolve_lun(EventLoop& loop, LunFinder& finder, std::string id);
Task<Result<LunKeys>> read_lun_keys(EventLoop& loop, LunFinder& finder, std::string id);

}  // namespace covol
