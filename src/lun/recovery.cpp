// The background half of Connection: logging in, registering again and settling.
#include <algorithm>

#include "base/log.h"
#include "lun/connection.h"
#include "lun/queries.h"

namespace covol {
namespace {

using namespace std::chrono_literals;

constexpr Duration kLongestLoginPause = 1s;
constexpr Duration kLongestSearchPause = 30s;  // At a portal that lacks the LUN.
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
      co_await progress_.wait_for(kNewPathPoll);
    }
  }
}

void Connection::adopt_new_paths() {
  while (paths_.size() < source_.path_count()) {
    paths_.emplace_back();
    background_.spawn(keep_logged_in(paths_.size() - 1));
  }
}

Task<> Connection::keep_logged_in(std::size_t index) {
  Path& path = paths_[index];
  while (!ending()) {
    if (path.session) {
      co_await progress_.wait();
      continue;
    }
    const bool searching = !path.offered && ready_;
    co_await back_off(path.failures, searching ? kLongestSearchPause : kLongestLoginPause);
    if (ending()) break;
    const Status status = co_await log_in(index);
    ++path.failures;
    path.login_due = false;
    path.offered = !status.is(Errc::kNotFound);
    if (!status.ok()) set_problem(index, status.error().message);
    progress_.notify_all();
  }
}

Task<Status> Connection::log_in(std::size_t index) {
  Result<std::unique_ptr<ScsiPath>> opened = co_await source_.open(index, SessionRole::kMember);
  if (!opened.ok()) co_return opened.error();
  const std::shared_ptr<ScsiPath> session = std::move(*opened);
  if (ending()) session->close();
  const SessionDeadline deadline(loop_, *session);
  paths_[index].candidate = session;
  const Result<LunInfo> found = co_await read_lun_info(loop_, *session, info_.id, std::nullopt);
  paths_[index].candidate = nullptr;

  Status status = status_of(found);
  if (found.ok() &&
      (found->sector_bytes != info_.sector_bytes || found->size_bytes < info_.size_bytes)) {
    status = Error{Errc::kIo, "the LUN has shrunk or changed its sector size; restore it"};
  }
  if (!status.ok() || ending()) {
    session->close();
    co_return status;
  }
  paths_[index].session = session;
  break_connection();
  co_return status;
}

// Steps 1 and 2 are over.
bool Connection::can_register() const {
  return !ending() && in_flight_ == 0 && session_count() > 0 &&
         std::ranges::none_of(paths_, &Path::login_due);
}

Task<> Connection::register_again() {
  disturbed_ = false;
  Registering registering(loop_, key_, sessions());
  const Status status = co_await run_steps(registering);
  if (!status.ok()) {
    const auto at_fault = std::ranges::find(paths_, &registering.last_used(),
                                            [](const Path& path) { return path.session.get(); });
    if (at_fault == paths_.end()) co_return;
    if (status.is(Errc::kConflict)) {
      set_problem(at_fault - paths_.begin(), status.error().message);
      co_return;
    }
    lose(registering.last_used(), status.error());
    // After a plain refusal nothing is in doubt, so the other paths need not wait for this one.
    at_fault->login_due = status.is(Errc::kOutcomeUnknown);
    co_return;
  }
  if (disturbed_) co_return;
  for (std::size_t index = 0; index < paths_.size(); ++index) {
    if (!paths_[index].session) continue;
    paths_[index].failures = 0;
    set_problem(index, "");
  }
  session_lost_ = false;
  ready_ = true;
  changed_.notify_all();
}

Task<Status> Connection::run_steps(Registering& registering) {
  if (!looked_for_predecessor_) {
    const Result<std::size_t> inherited = co_await registering.count_registrations();
    if (!inherited.ok()) co_return inherited.error();
    looked_for_predecessor_ = true;
    in_doubt_ = *inherited > 0;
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
    const Status reset = co_await reset_lun(round);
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
