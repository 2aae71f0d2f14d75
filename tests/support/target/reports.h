// The data that the simulated target returns to commands that only ask.
#pragma once

#include <optional>

#include "support/target/reservations.h"
#include "support/target/sim_target.h"

namespace covol::test {

inline constexpr std::string_view kSimProduct = "SIMULATED-DISK";

inline std::string_view vendor_of(const SimTargetOptions& options) {
  return options.like_lio ? "LIO-ORG" : "COVOL";
}

// Nothing for a command, page or action that is unknown.
std::optional<Bytes> make_report(ByteView cdb, std::size_t path, const SimTargetOptions& options,
                                 const Reservations& reservations);

}  // namespace covol::test
