// From a portal's address to a session, or to a sentence that says what to mend.
#pragma once

#include <memory>
#include <string>

#include "lun/iscsi/session.h"

namespace covol::iscsi {

// The same for the same arguments. A LUN's paths differ only in the last two bytes, since LIO
// compares just the first four to recognise the holder of a reservation.
Isid member_isid(std::uint64_t session_seed, std::string_view lun_id, std::size_t path);
// Never a member's.
Isid probe_isid(Loop& loop);

// Ends within a bounded time. An empty `target` opens a discovery session. kUnreachable: the portal
// does not answer. kAccessDenied: it does not accept the credentials. kRefused: any other refusal.
// Cancelling closes the session, then or later.
Task<Result<std::shared_ptr<Session>>> log_in(EventLoop& loop, std::string initiator_name,
                                              Portal portal, std::string target, Isid isid,
                                              Cancellation cancellation);

}  // namespace covol::iscsi
