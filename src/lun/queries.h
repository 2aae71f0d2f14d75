// Small exchanges on one session that carries no I/O at the time. They ride out unit attentions of
// every kind and a briefly busy target. A lost session gives kOutcomeUnknown.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lun/lun_info.h"
#include "lun/path.h"
#include "runtime/loop.h"

namespace covol {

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

// kNotFound if what answers is not a disk.
Task<Result<std::string>> read_lun_id(Loop& loop, ScsiPath& path);
// Also kNotFound if it is not `lun_id`, unless that is empty.
Task<Result<LunInfo>> read_lun_info(Loop& loop, ScsiPath& path, std::string lun_id,
                                    std::optional<std::uint64_t> transfer_cap_bytes);
Task<Result<std::vector<ReservationKey>>> read_keys(Loop& loop, ScsiPath& path);
Task<Result<std::optional<Reservation>>> read_reservation(Loop& loop, ScsiPath& path);

}  // namespace covol
