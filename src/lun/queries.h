// Small exchanges on one session that carries no I/O at the time. They ride out unit attentions of
// every kind and a briefly busy target. A lost session gives kOutcomeUnknown.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lun/lun_info.h"
#include "lun/path.h"
#include "lun/scsi.h"
#include "runtime/loop.h"

namespace covol {

// Some targets read only the low byte of an INQUIRY's length.
inline constexpr std::size_t kShortReplyBytes = 255;
inline constexpr std::size_t kIdentificationBytes = 4 * kKiB - 1;
inline constexpr std::size_t kKeysReplyBytes = 32 * kKiB;
inline constexpr std::size_t kReservationReplyBytes = 24;

// Closes a session that is still in use when the time is up, which ends every wait on it.
class SessionDeadline {
 public:
  static constexpr Duration kDefault = std::chrono::seconds(10);

  SessionDeadline(Loop& loop, ScsiPath& path, Duration limit = kDefault)
      : loop_(loop), timer_(loop.start_timer(limit, [&path] { path.close(); })) {}
  SessionDeadline(const SessionDeadline&) = delete;
  SessionDeadline& operator=(const SessionDeadline&) = delete;
  ~SessionDeadline() { loop_.cancel_timer(timer_); }

 private:
  Loop& loop_;
  TimerId timer_;
};

// The part of a command's buffer that the target filled.
ByteView received(const ScsiCommand& command, const ScsiReply& reply);

// Gives what was received. `action` completes "the target refused to ...".
Task<Result<ByteView>> ask(Loop& loop, ScsiPath& path, ScsiCommand command,
                           std::string_view action);

Task<Result<scsi::Capacity>> read_capacity(Loop& loop, ScsiPath& path);
// The id, vendor and product alone, which a port tells in every ALUA state. kNotFound if what
// answers is not a disk, or is not `lun_id`, unless that is empty.
Task<Result<LunInfo>> read_lun_name(Loop& loop, ScsiPath& path, std::string lun_id);
// The same, with the sizes.
Task<Result<LunInfo>> read_lun_info(Loop& loop, ScsiPath& path, std::string lun_id,
                                    std::optional<std::uint64_t> transfer_cap_bytes);
Task<Result<std::vector<ReservationKey>>> read_keys(Loop& loop, ScsiPath& path);
Task<Result<std::optional<Reservation>>> read_reservation(Loop& loop, ScsiPath& path);

}  // namespace covol
