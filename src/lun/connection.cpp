#include "lun/connection.h"

#include <algorithm>

#include "base/log.h"

namespace covol {
namespace {

using namespace std::chrono_literals;

constexpr Duration kFirstPause = 2ms;
constexpr Duration kFirstResetLimit = 500ms;
constexpr Duration kLongestResetLimit = 60s;
constexpr Duration kUnregisterLimit = 2s;

Duration doubled(Duration first, int times, Duration longest) {
  constexpr int kMostDoublings = 20;
  return std::min(first * (1 << std::min(times, kMostDoublings)), longest);
}

bool tells_of_new_mode(const ScsiReply& reply) { return reply.asc == 0x2a && reply.ascq == 0x01; }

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

void Connection::start() {
  INVARIANT(background_.running() == 0);
  background_.spawn(supervise());
}

Task<> Connection::unregister() {
  const TimePoint deadline = loop_.now() + kUnregisterLimit;
  while (!ready_ && !ending() && session_count() > 0 && loop_.now() < deadline) {
    co_await changed_.wait_for(deadline - loop_.now());
  }
  if (!ready_) co_return;
  leaving_ = true;
  break_connection();
  const TimerId timer = loop_.start_timer(kUnregisterLimit, [this] { close_sessions(); });
  while (in_flight_ > 0) co_await progress_.wait();
  // With writes in doubt the key stays, which tells the next process to settle them.
  if (!in_doubt_ && session_count() > 0) {
    Registering registering(loop_, key_, sessions());
    const Status removed = co_await registering.unregister();
    if (!removed.ok()) log::warning("LUN {}: the key stays: {}", info_.id, removed.error().message);
  }
  loop_.cancel_timer(timer);
}

Task<> Connection::stop() {
  stop_.set();
  break_connection();
  close_sessions();
  changed_.notify_all();
  co_await background_.drain();
}

std::size_t Connection::session_count() const {
  return std::ranges::count_if(paths_, [](const Path& path) { return path.session != nullptr; });
}

std::vector<PathState> Connection::paths() const {
  const bool offered_anywhere = std::ranges::any_of(paths_, &Path::offered);
  std::vector<PathState> states;
  for (std::size_t index = 0; index < paths_.size(); ++index) {
    const Path& path = paths_[index];
    if (!path.offered && offered_anywhere) continue;  // Another array's portal.
    states.push_back({source_.describe(index), path.session && path.problem.empty(), path.problem});
  }
  return states;
}

Task<Status> Connection::until_ready() {
  while (!ready_ && !stopped()) co_await changed_.wait();
  if (stopped()) co_return stopped_error();
  co_return Status{};
}

Task<Status> Connection::until_settled() {
  while ((!ready_ || in_doubt_) && !stopped()) co_await changed_.wait();
  if (stopped()) co_return stopped_error();
  co_return Status{};
}

Task<> Connection::back_off(int failures, Duration longest) {
  if (failures > 0) co_await stop_.wait_for(doubled(kFirstPause, failures - 1, longest));
}

Task<Connection::Attempt> Connection::send(ScsiCommand command, Kind kind) {
  INVARIANT(kind != Kind::kWrite || !in_doubt_);
  const std::shared_ptr<ScsiPath> session = pick_session(kind);
  ++in_flight_;
  const Result<ScsiReply> reply = co_await session->execute(command);
  end_command();
  if (!reply.ok()) {
    lose(*session, reply.error());
    if (kind == Kind::kWrite && !std::exchange(in_doubt_, true)) changed_.notify_all();
    co_return Attempt{};
  }
  const scsi::Verdict verdict = scsi::judge(*reply);
  if (verdict == scsi::Verdict::kPathUnusable) {
    lose(*session, scsi::to_error(*reply, "go on"));
  } else if (verdict == scsi::Verdict::kRegistrationsChanged ||
             (verdict == scsi::Verdict::kConflict && kind != Kind::kReservation)) {
    if (ready_) log::info("LUN {}: its registrations have changed", info_.id);
    break_connection();
  } else if (verdict == scsi::Verdict::kRetry && tells_of_new_mode(*reply)) {
    volatile_cache_ = true;
  }
  co_return Attempt{verdict, *reply, true};
}

Task<Status> Connection::reset_lun(int round) {
  // Where resets overlap, tgt answers only the last. Jitter keeps two nodes from cutting each
  // other's off for ever.
  const Duration least = doubled(kFirstResetLimit, round, kLongestResetLimit);
  const Duration limit = least + Duration(loop_.random() % least.count());
  const std::shared_ptr<ScsiPath> session = pick_session(Kind::kHarmless);
  ++in_flight_;
  Status status = co_await session->reset_lun(limit);
  end_command();
  if (!status.ok() && !status.is(Errc::kTimedOut) && !status.is(Errc::kRefused)) {
    lose(*session, status.error());
  }
  co_return status;
}

void Connection::break_connection() {
  disturbed_ = true;
  progress_.notify_all();
  if (!std::exchange(ready_, false)) return;
  ++generation_;
  changed_.notify_all();
}

std::shared_ptr<ScsiPath> Connection::pick_session(Kind kind) {
  INVARIANT(ready_);
  std::size_t index = kind == Kind::kReservation ? 0 : next_path_;
  while (!paths_[index].session) index = (index + 1) % paths_.size();
  next_path_ = (index + 1) % paths_.size();
  return paths_[index].session;
}

std::vector<std::shared_ptr<ScsiPath>> Connection::sessions() const {
  std::vector<std::shared_ptr<ScsiPath>> found;
  for (const Path& path : paths_) {
    if (path.session) found.push_back(path.session);
  }
  return found;
}

void Connection::end_command() {
  if (--in_flight_ == 0 && !ready_) progress_.notify_all();
}

// Whoever calls this shares in the session, which therefore outlives the call.
void Connection::lose(const ScsiPath& session, const Error& cause) {
  for (std::size_t index = 0; index < paths_.size(); ++index) {
    Path& path = paths_[index];
    if (path.session.get() != &session) continue;
    std::exchange(path.session, nullptr)->close();
    path.login_due = true;
    session_lost_ = true;
    if (volatile_cache_) ++cache_losses_;
    set_problem(index, cause.message);
    break_connection();
  }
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
    if (path.candidate) path.candidate->close();
    if (path.session) std::exchange(path.session, nullptr)->close();
  }
}

}  // namespace covol
