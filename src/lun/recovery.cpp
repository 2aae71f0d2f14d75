// The part of Connection that registers again and settles.
#include <algorithm>

#include "base/log.h"
#include "lun/connection.h"
#include "lun/queries.h"

namespace covol {
namespace {

using namespace std::chrono_literals;

// Paths that log in at about the same time register together. A silent one holds nobody up.
constexpr Duration kLoginGrace = 250ms;
constexpr Duration kLongestRegisteringPause = 500ms;
constexpr Duration kCalm = 1s;  // A connection that lasted this long is mended without a pause.
constexpr Duration kReservationPoll = 200ms;
constexpr Duration kNewPathPoll = 5s;
constexpr Duration kRefusedResetPause = 5s;

}  // namespace

Task<> Connection::supervise() {
  int hasty_rounds = 0;
  TimePoint last_round{};
  while (!ending()) {
    adopt_new_paths();
    if (ready_ && in_doubt_) {
      co_await settle();
    } else if (!ready_ && can_register()) {
      hasty_rounds = loop_.now() - last_round < kCalm ? hasty_rounds + 1 : 0;
      co_await back_off(hasty_rounds, kLongestRegisteringPause);
      if (can_register()) co_await register_again();
      last_round = loop_.now();
    } else {
      const Duration grace = logins_awaited_until_ - loop_.now();
      co_await progress_.wait_for(grace > Duration::zero() ? grace : kNewPathPoll);
    }
  }
}

void Connection::await_logins() { logins_awaited_until_ = loop_.now() + kLoginGrace; }

// Step 1 is over.
bool Connection::can_register() const {
  return !ending() && in_flight_ == 0 && !registrable_sessions().empty() &&
         (loop_.now() >= logins_awaited_until_ || std::ranges::none_of(paths_, &Path::login_due));
}

Task<> Connection::register_again() {
  disturbed_ = false;
  const Sessions chosen = registrable_sessions();
  // The others are fenced like lost ones, and register when their ports allow it.
  for (const std::shared_ptr<PathSession>& session : sessions()) {
    if (!takes_registrations(session->access())) session->registered = false;
  }
  const bool ended = co_await end_old_sessions(chosen);
  if (!ended) co_return;

  Registering registering = registering_on(chosen);
  const Status status = co_await run_steps(registering);
  if (!status.ok()) {
    co_await blame(chosen[registering.last_used()], status.error());
    co_return;
  }
  if (disturbed_) co_return;
  for (const std::shared_ptr<PathSession>& session : chosen) session->registered = true;
  for (const std::shared_ptr<PathSession>& session : sessions()) {
    paths_[session->index].attempts = 0;
    set_problem(session->index, "");
  }
  session_lost_ = false;
  ready_ = true;
  changed_.notify_all();
}

Task<> Connection::blame(std::shared_ptr<PathSession> session, Error failure) {
  const bool answered = failure.code != Errc::kOutcomeUnknown;
  if (answered && session->alua) {
    const Status examined = co_await examine(*session);
    if (examined.ok() && !takes_registrations(session->access())) co_return;
  }
  if (session->closed) co_return;
  if (failure.code == Errc::kConflict) {
    set_problem(session->index, failure.message);
    co_return;
  }
  lose(*session, failure);
  // After a plain refusal nothing is in doubt, so the other paths need not wait for this one.
  if (answered) paths_[session->index].login_due = false;
}

Task<Status> Connection::run_steps(Registering& registering) {
  if (!looked_for_predecessor_) {
    const Result<std::size_t> inherited = co_await registering.count_registrations();
    if (!inherited.ok()) co_return inherited.error();
    looked_for_predecessor_ = true;
    in_doubt_ = in_doubt_ || *inherited > 0;
    if (in_doubt_) changed_.notify_all();
  }
  Status registered = co_await registering.register_only_these(in_doubt_ || session_lost_);
  if (!registered.ok()) co_return registered;
  const Result<bool> may_be_volatile = co_await registering.cache_may_be_volatile();
  if (may_be_volatile.ok()) volatile_cache_ = *may_be_volatile;
  co_return status_of(may_be_volatile);
}

// Step 4, while heartbeats and reads go on. The old sessions are unregistered by now, so under a
// reservation the target admits no more of their writes, and the barrier waits out the rest.
Task<> Connection::settle() {
  const std::uint64_t generation = generation_;
  bool fenced = co_await reservation_exists();
  if (!fenced) {
    while (!fenced && generation == generation_) {
      co_await progress_.wait_for(kReservationPoll);
      if (generation == generation_) fenced = co_await reservation_exists();
    }
    break_connection();
    co_return;
  }
  for (int round = 0; generation == generation_; ++round) {
    Status reset = co_await reset_lun(round);
    if (reset.ok()) reset = co_await wait_after_reset(generation);
    if (reset.ok() && generation == generation_) {
      in_doubt_ = false;
      changed_.notify_all();
      co_return;
    }
    if (reset.is(Errc::kRefused)) {
      log::error("LUN {}: writes stay on hold: {}", info_.id, reset.error().message);
      co_await progress_.wait_for(kRefusedResetPause);
    }
  }
}

// False also if that cannot be told.
Task<bool> Connection::reservation_exists() {
  Bytes buffer(kReservationReplyBytes);
  const ScsiCommand command = scsi::reserve_in(scsi::ReserveIn::kReadReservation, buffer);
  Attempt attempt{.verdict = scsi::Verdict::kRetry};
  while (attempt.verdict == scsi::Verdict::kRetry && ready_) {
    attempt = co_await send(command, Kind::kHarmless);
  }
  if (attempt.verdict != scsi::Verdict::kGood) co_return false;
  const auto reservation = scsi::parse_reservation(received(command, attempt.reply));
  co_return reservation.ok() && reservation->has_value();
}

}  // namespace covol
