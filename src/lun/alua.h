// Asymmetric logical unit access (SPC-4): how well the target port behind a path serves the LUN.
#pragma once

#include <optional>

#include "lun/path.h"
#include "runtime/loop.h"

namespace covol {

// Best first.
enum class PortAccess : std::uint8_t {
  kOptimized,
  kNonOptimized,
  kStandby,
  kTransitioning,
  kUnavailable,
};

constexpr bool carries_io(PortAccess access) { return access <= PortAccess::kNonOptimized; }
constexpr bool takes_registrations(PortAccess access) { return access <= PortAccess::kStandby; }

// Nothing if the LUN has no ALUA, or claims it but gives no usable report. As in queries.h, a lost
// session gives kOutcomeUnknown.
Task<Result<std::optional<PortAccess>>> read_port_access(Loop& loop, ScsiPath& path);

namespace scsi {

// The state that a port gives as its reason for refusing a command.
std::optional<PortAccess> access_told_by(const ScsiReply& reply);
// A unit attention after which the ports' states may be different.
bool tells_of_new_access(const ScsiReply& reply);

// From the standard INQUIRY data.
bool parse_has_alua(ByteView reply);
// From the identification page: the group of the port that answered.
std::optional<std::uint16_t> parse_port_group(ByteView reply);
// From REPORT TARGET PORT GROUPS.
std::optional<PortAccess> parse_access_of_group(ByteView reply, std::uint16_t group);

}  // namespace scsi
}  // namespace covol
