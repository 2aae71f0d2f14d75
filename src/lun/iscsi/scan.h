// What one portal offers.
#pragma once

#include <string>
#include <vector>

#include "lun/iscsi/initiator.h"

namespace covol::iscsi {

struct FoundLun {
  LunInfo info;
  LunAddress address;
};

struct PortalScan {
  std::vector<FoundLun> luns;
  std::vector<Error> problems;  // Each names the portal.
};

// With a `wanted_id`, finds that LUN alone, and does not ask for its sizes. The arguments must
// outlive the call.
Task<PortalScan> scan_portal(EventLoop& loop, const Initiator& initiator, const Portal& portal,
                             std::string wanted_id, Cancellation cancellation);

}  // namespace covol::iscsi
