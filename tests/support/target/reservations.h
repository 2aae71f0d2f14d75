// tgt's persistent reservations. A registration belongs to one session, and outlasts it.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "lun/lun_info.h"
#include "lun/path.h"

namespace covol::test {

enum class SessionId : std::uint64_t {};

class Reservations {
 public:
  // A unit attention 2a/`ascq` that one session is due, or all but that one.
  struct Notice {
    SessionId session{};
    std::uint8_t ascq = 0;
    bool to_the_others = false;
  };

  // With `preempts_issuer`, as on LIO, a PREEMPT of its own key spares only the holder.
  explicit Reservations(bool preempts_issuer) : preempts_issuer_(preempts_issuer) {}

  [[nodiscard]] const std::map<SessionId, ReservationKey>& registrations() const { return keys_; }
  [[nodiscard]] bool is_held_by(SessionId session) const { return holder_ == session; }
  [[nodiscard]] std::vector<ReservationKey> keys() const;
  [[nodiscard]] std::optional<Reservation> reservation() const;
  [[nodiscard]] bool may_read(SessionId session) const;
  [[nodiscard]] bool may_write(SessionId session) const;

  // PERSISTENT RESERVE OUT.
  ScsiReply change(SessionId session, ByteView cdb, ByteView parameters,
                   std::vector<Notice>& notices);

 private:
  void unregister(SessionId session, std::vector<Notice>& notices);
  ScsiReply preempt(SessionId session, ReservationKey victim, std::uint8_t type,
                    std::vector<Notice>& notices);

  bool preempts_issuer_;
  std::map<SessionId, ReservationKey> keys_;
  std::optional<SessionId> holder_;
  std::uint8_t type_ = 0;
};

}  // namespace covol::test
