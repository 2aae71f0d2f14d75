// Where things are on a LUN. docs/disk-format.md describes each of them.
#pragma once

#include <array>

#include "base/types.h"

namespace covol::layout {

// The first MiB holds a label and nothing else, as that is where accidents happen.
inline constexpr std::array kLabels = {DiskOffset{0}, DiskOffset{7 * kMiB}};

inline constexpr std::uint64_t kRosterBytes = 2 * kBlockBytes;
inline constexpr DiskOffset kRosters{2 * kMiB};  // Two copies, side by side.

inline constexpr DiskOffset kHeartbeats{3 * kMiB};  // One block per node.

inline constexpr std::uint64_t kSegmentTableBytes = 512 * kKiB;
inline constexpr DiskOffset kSegmentTables{4 * kMiB};  // Two copies, side by side.

// From here on, blocks are allocated to the catalog and to files.
inline constexpr std::uint64_t kFirstBlock = 8 * kMiB / kBlockBytes;

inline constexpr std::uint64_t kMinLunBytes = 128 * kMiB;

constexpr DiskOffset heartbeat_of(NodeId node) { return kHeartbeats + raw(node) * kBlockBytes; }

static_assert(kRosters + 2 * kRosterBytes <= kHeartbeats);
static_assert(kHeartbeats + kMaxNodes * kBlockBytes <= kSegmentTables);
static_assert(kSegmentTables + 2 * kSegmentTableBytes <= kLabels[1]);
static_assert(kLabels[1] + kBlockBytes <= offset_of_block(kFirstBlock));

}  // namespace covol::layout
