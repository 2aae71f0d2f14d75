#include "lun/connection.h"

#include <algorithm>

#include "base/log.h"

namespace covol {
namespace {

using namespace std::chrono_literals;

constexpr Duration kFirstPause = 2ms;
constexpr Duration kFirstResetLimit = 500ms;
constexpr Duration kLongestResetLimit = 60s;
constexpr Duration kQuietLimit = 200ms;
constexpr Duration kUnregisterLimit = 2s;

Duration doubled(Duration first, int times, Duration longest) {
  constexpr int kMostDoublings = 20;
  return std::min(first * (1 << std::min(times, kMostDoublings)), longest);
}

bool tells_of_new_mode(const ScsiReply& reply) {
  return reply.sense_key == scsi::kSenseUnitAttention && reply.asc == 0x2a && reply.ascq == 0x01;
}

bool tells_of_reset(const ScsiReply& reply) {
  return reply.sense_key == scsi::kSenseUnitAttention && (reply.asc == 0x29 || reply.asc == 0x2f);
}

PathCondition condition_of(PortAccess access) {
  switch (access) {
    case PortAccess::kOptimized:
      return PathCondition::kActive;
    case PortAccess::kNonOptimized:
      return PathCondition::kNonOptimized;
    case PortAccess::kStandby:
      return PathCondition::kStandby;
    case PortAccess::kTransitioning:
      return PathCondition::kTransitioning;
    case PortAccess::kUnavailable:
      break;
  }
  return PathCondition::kUnavailable;
}

}  // namespace

Connection::Connection(Loop& loop, PathSource& source, LunInfo info, ReservationKey key)
    : loop_(loop),
      source_(source),
      info_(std::move(info)),
      key_(key),
      changed_(loop),
      progress_(loop),
      stop_(loop),
      background_(loop) {
  INVARIANT(!info_.id.empty() && key_ != ReservationKey{0});
  INVARIANT(info_.sector_bytes > 0 && info_.max_transfer_bytes >= info_.sector_bytes);
}

Error Connection::stopped_error() {
  return {Errc::kStopped, "the connection to the LUN was stopped"};
}

void Connection::start(bool in_doubt) {
  INVARIANT(background_.running() == 0);
  in_doubt_ = in_doubt;
  background_.spawn(supervise());
  background_.spawn(watch());
}

Task<Status> Connection::leave(Task<Status> (Registering::*last_step)()) {
  const TimePoint deadline = loop_.now() + kUnregisterLimit;
  while (!ready_ && !ending() && !sessions().empty() && loop_.now() < deadline) {
    co_await changed_.wait_for(deadline - loop_.now());
  }
  Status left = Error{Errc::kUnreachable, "the connection to the LUN is broken"};
  if (!ready_) co_return left;
  leaving_ = true;
  break_connection();
  const TimerId timer = loop_.start_timer(kUnregisterLimit, [this] { close_sessions(); });
  while (in_flight_ > 0) co_await progress_.wait();
  // With writes in doubt the key stays, which tells the next process to settle them.
  if (const Sessions remaining = registrable_sessions(); !in_doubt_ && !remaining.empty()) {
    Registering registering = registering_on(remaining);
    Task<Status> step = (registering.*last_step)();
    left = co_await step;
  }
  loop_.cancel_timer(timer);
  co_return left;
}

Task<> Connection::stop() {
  stop_.set();
  break_connection();
  close_sessions();
  changed_.notify_all();
  co_await background_.drain();
}

std::size_t Connection::registration_count() const {
  return std::ranges::count_if(
      paths_, [](const Path& path) { return path.session && path.session->registered; });
}

std::vector<PathState> Connection::paths() const {
  const bool offered_anywhere = std::ranges::any_of(paths_, &Path::offered);
  std::vector<PathState> states;
  for (std::size_t index = 0; index < paths_.size(); ++index) {
    // Any other is another array's portal.
    if (paths_[index].offered || !offered_anywhere) states.push_back(state_of(index));
  }
  return states;
}

PathState Connection::state_of(std::size_t index) const {
  const Path& path = paths_[index];
  PathState state{.portal = source_.describe(index), .problem = path.problem};
  if (path.candidate) {
    state.condition = PathCondition::kJoining;
    state.problem = fmt::format("the portal {} answers, and is used once it has for {} s",
                                state.portal, path.probation.length() / 1s);
  } else if (!path.session || !path.problem.empty()) {
    state.condition = PathCondition::kDown;
  } else if (path.session->silent()) {
    state.condition = PathCondition::kSilent;
    state.problem = silence_of(*path.session).message;
  } else if (!path.session->registered && takes_registrations(path.session->access())) {
    state.condition = PathCondition::kJoining;
  } else {
    state.condition = condition_of(path.session->access());
    state.up = true;
  }
  return state;
}

Status Connection::refusal() const {
  if (stopped()) return stopped_error();
  if (suspended_) return Error{Errc::kUnreachable, "this node has lost its paths to the LUN"};
  return {};
}

Task<Status> Connection::until_ready() {
  while (!ready_ && refusal().ok()) co_await changed_.wait();
  co_return refusal();
}

Task<Status> Connection::until_settled() {
  while ((!ready_ || in_doubt_) && refusal().ok()) co_await changed_.wait();
  co_return refusal();
}

Task<> Connection::back_off(int failures, Duration longest) {
  if (failures > 0) co_await stop_.wait_for(doubled(kFirstPause, failures - 1, longest));
}

Task<Connection::Attempt> Connection::send(ScsiCommand command, Kind kind) {
  INVARIANT(kind != Kind::kWrite || !in_doubt_);
  const std::shared_ptr<PathSession> session = pick_session(kind);
  const bool quiet = session->quiet_until && loop_.now() < *session->quiet_until;
  if (!session->usable() || quiet)
    co_return Attempt{scsi::Verdict::kRetryLater, {scsi::kStatusBusy}, true};
  ++in_flight_;
  const std::uint64_t number = session->vitals.command_sent();
  const Result<ScsiReply> reply = co_await session->wire->execute(command);
  session->vitals.command_ended(number);
  end_command();
  if (!reply.ok()) {
    lose(*session, reply.error());
    if (kind == Kind::kWrite && !std::exchange(in_doubt_, true)) changed_.notify_all();
    co_return Attempt{};
  }
  scsi::Verdict verdict = scsi::judge(*reply);
  if (verdict != scsi::Verdict::kGood) take_note(*session, *reply);
  if (session->alua && scsi::access_told_by(*reply)) {
    verdict = scsi::Verdict::kRetryLater;
  } else if (verdict == scsi::Verdict::kPathUnusable) {
    lose(*session, scsi::to_error(*reply, "go on"));
  } else if (verdict == scsi::Verdict::kConflict && kind != Kind::kReservation) {
    if (ready_) log::info("LUN {}: its registrations have changed", info_.id);
    break_connection();
  }
  co_return Attempt{verdict, *reply, true};
}

void Connection::take_note(PathSession& session, const ScsiReply& reply) {
  if (tells_of_new_mode(reply)) volatile_cache_ = true;
  if (tells_of_reset(reply)) session.vitals.note_reset();
  if (ready_ && session.registered && scsi::judge(reply) == scsi::Verdict::kRegistrationsChanged) {
    log::info("LUN {}: its registrations have changed", info_.id);
    break_connection();
  }
  if (!session.alua) return;
  if (const std::optional<PortAccess> told = scsi::access_told_by(reply)) set_access(session, told);
  if (scsi::tells_of_new_access(reply)) expect_new_access();
}

Task<Status> Connection::reset_lun(int round) {
  // Where resets overlap, tgt answers only the last. Jitter keeps two nodes from cutting each
  // other's off for ever.
  const Duration least = doubled(kFirstResetLimit, round, kLongestResetLimit);
  const Duration limit = least + Duration(loop_.random() % least.count());
  const std::shared_ptr<PathSession> session = pick_session(Kind::kHarmless);
  ++in_flight_;
  // A reset ends its own session's commands without a status. So that session is emptied first, and
  // kept empty, as far as that can be done without making heartbeats late.
  const TimePoint emptied_by = loop_.now() + kQuietLimit;
  if (resets_may_swallow()) {
    session->quiet_until = emptied_by + kQuietLimit;
    while (session->vitals.in_flight() > 0 && loop_.now() < emptied_by && !stopped()) {
      co_await stop_.wait_for(kFirstPause);
    }
  }
  Status status = co_await session->wire->reset_lun(limit);
  session->quiet_until.reset();
  session->vitals.note_reset();
  end_command();
  if (!status.ok() && !status.is(Errc::kTimedOut) && !status.is(Errc::kRefused)) {
    lose(*session, status.error());
  }
  co_return status;
}

Task<Status> Connection::wait_after_reset(std::optional<std::uint64_t> generation) {
  const TimePoint safe = loop_.now() + barrier_wait_;
  while (loop_.now() < safe && refusal().ok() && generation.value_or(generation_) == generation_) {
    co_await changed_.wait_for(safe - loop_.now());
  }
  co_return refusal();
}

void Connection::break_connection() {
  disturbed_ = true;
  progress_.notify_all();
  if (!std::exchange(ready_, false)) return;
  ++generation_;
  changed_.notify_all();
}

std::shared_ptr<PathSession> Connection::pick_session(Kind kind) {
  INVARIANT(ready_);
  const bool spread = kind != Kind::kReservation;
  const auto rank = [&](const PathSession& session) {
    return std::tuple(!session.usable(), session.vitals.silent_for() > Duration::zero(),
                      session.access(), spread ? session.vitals.in_flight() : 0);
  };
  const Path* best = nullptr;
  for (std::size_t step = 0; step < paths_.size(); ++step) {
    const Path& path = paths_[(step + (spread ? next_path_ : 0)) % paths_.size()];
    if (!path.session || !path.session->registered) continue;
    if (best == nullptr || rank(*path.session) < rank(*best->session)) best = &path;
  }
  INVARIANT(best != nullptr);
  next_path_ = best->session->index + 1;
  return best->session;
}

Connection::Sessions Connection::sessions() const {
  Sessions found;
  for (const Path& path : paths_) {
    if (path.session) found.push_back(path.session);
  }
  return found;
}

Connection::Sessions Connection::registrable_sessions() const {
  Sessions found = sessions();
  std::erase_if(found, [](const auto& session) { return !takes_registrations(session->access()); });
  return found;
}

Registering Connection::registering_on(const Sessions& sessions) const {
  std::vector<std::shared_ptr<ScsiPath>> wires;
  for (const std::shared_ptr<PathSession>& session : sessions) wires.push_back(session->wire);
  return {loop_, key_, std::move(wires)};
}

void Connection::end_command() {
  if (--in_flight_ == 0 && !ready_) progress_.notify_all();
}

void Connection::lose(PathSession& session, const Error& cause) {
  if (session.closed) return;
  session.close();
  Path& path = paths_[session.index];
  path.session = nullptr;
  path.candidate = nullptr;
  path.probation.count_failure(loop_.now() - session.joined.value_or(loop_.now()));
  set_problem(session.index, cause.message);
  progress_.notify_all();
  if (!session.joined) return;

  path.may_linger = true;
  for (const std::shared_ptr<PathSession>& other : sessions()) {
    other->ended_here.erase(session.index);
  }
  path.login_due = true;
  await_logins();
  session_lost_ = true;
  if (volatile_cache_) ++cache_losses_;
  break_connection();
}

void Connection::set_problem(std::size_t index, std::string problem) {
  Path& path = paths_[index];
  if (problem == path.problem) return;
  path.problem = std::move(problem);
  if (ending() || !path.offered) return;
  if (path.problem.empty()) {
    log::info("LUN {}: path {} is up", info_.id, source_.describe(index));
  } else {
    log::warning("LUN {}: path {} is down: {}", info_.id, source_.describe(index), path.problem);
  }
}

void Connection::close_sessions() {
  for (Path& path : paths_) {
    path.login.cancel();
    if (path.candidate) std::exchange(path.candidate, nullptr)->close();
    if (path.session) std::exchange(path.session, nullptr)->close();
  }
}

}  // namespace covol
