// The real Estate. A parcel is one socket, in whose queue its descriptors wait, the first of them a
// memory file with its bytes. So the custodian needs no notion of order, cannot take two eventfds
// for the same, and keeps nothing open once the queue has been read.
#pragma once

#include "handover/custodian.h"
#include "runtime/estate.h"

namespace covol::handover {

// Drops the inherited parcels of other versions, and logs that.
std::unique_ptr<Estate> make_estate(std::unique_ptr<Custodian> custodian,
                                    std::uint32_t version = kHandOverVersion);

}  // namespace covol::handover
