// The data that the simulated target returns to commands that only ask.
#pragma once

#include <optional>

#include "support/target/reservations.h"
#include "support/target/sim_target.h"

namespace covol::test {

inline constexpr std::string_view kSimVendor = "COVOL";
inline constexpr std::string_view kSimProduct = "SIMULATED-DISK";

// Nothing for a command, page or action that is unknown.
std::optional<Bytes> make_report(ByteView cdb, const SimTargetOptions& options,
                                 const Reservations& reservations);

}  // namespace covol::test
