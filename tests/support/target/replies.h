// Replies that a target gives.
#pragma once

#include "lun/scsi.h"

namespace covol::test {

constexpr ScsiReply check_condition(std::uint8_t key, std::uint8_t asc, std::uint8_t ascq = 0) {
  return {scsi::kStatusCheckCondition, key, asc, ascq};
}

inline constexpr ScsiReply kGoodReply{scsi::kStatusGood};
inline constexpr ScsiReply kConflictReply{scsi::kStatusReservationConflict};
inline constexpr ScsiReply kResetReply = check_condition(scsi::kSenseUnitAttention, 0x29);
inline constexpr ScsiReply kBadOpcodeReply = check_condition(scsi::kSenseIllegalRequest, 0x20);
inline constexpr ScsiReply kOutOfRangeReply = check_condition(scsi::kSenseIllegalRequest, 0x21);
inline constexpr ScsiReply kBadFieldReply = check_condition(scsi::kSenseIllegalRequest, 0x24);

}  // namespace covol::test
