// The part of Connection that logs in: on each path, and to end old sessions.
#include <algorithm>

#include "base/log.h"
#include "lun/connection.h"
#include "lun/queries.h"

namespace covol {
namespace {

using namespace std::chrono_literals;

constexpr Duration kLongestLoginPause = 1s;
constexpr Duration kLongestSearchPause = 30s;  // At a portal that lacks the LUN.

// LIO lets every session of an initiator write while any of them is registered.
bool fences_single_sessions(const LunInfo& info) { return info.vendor != "LIO-ORG"; }

}  // namespace

void Connection::adopt_new_paths() {
  while (paths_.size() < source_.path_count()) {
    paths_.emplace_back();
    background_.spawn(keep_logged_in(paths_.size() - 1));
  }
}

Task<> Connection::keep_logged_in(std::size_t index) {
  Path& path = paths_[index];
  while (!ending()) {
    if (path.session || path.candidate) {
      co_await progress_.wait();
      continue;
    }
    const bool searching = !path.offered && ready_;
    co_await back_off(path.attempts, searching ? kLongestSearchPause : kLongestLoginPause);
    if (ending()) break;
    const Status status = co_await log_in(index);
    ++path.attempts;
    path.login_due = false;
    path.offered = !status.is(Errc::kNotFound);
    if (!status.ok()) set_problem(index, status.error().message);
    progress_.notify_all();
  }
}

Task<Status> Connection::log_in(std::size_t index) {
  Path& path = paths_[index];
  path.login = {};
  Result<std::unique_ptr<ScsiPath>> opened =
      co_await source_.open(index, SessionRole::kMember, path.login);
  if (!opened.ok()) co_return opened.error();
  path.may_linger = false;
  const auto session = std::make_shared<PathSession>(index, std::move(*opened));
  const SessionDeadline deadline(loop_, *session->wire);
  const Result<LunInfo> named = co_await read_lun_name(loop_, *session->wire, info_.id);
  Status status = status_of(named);
  if (status.ok()) status = co_await examine(*session);
  if (!status.ok() || ending()) {
    session->close();
    co_return status;
  }
  path.candidate = session;
  if (may_join(path)) join(path);
  co_return status;
}

bool Connection::may_join(const Path& path) const {
  if (suspended_) return false;
  const auto serves = [](const Path& other) {
    return other.session && carries_io(other.session->access()) && !other.session->cut_off();
  };
  if (std::ranges::none_of(paths_, serves)) return true;
  // Joining interrupts nothing while the node is registering anyway.
  if (!ready_ && !path.probation.keeps_failing()) return true;
  return path.candidate->vitals.prompt_for() >= path.probation.length();
}

void Connection::join(Path& path) {
  if (sessions().empty()) await_logins();
  path.session = std::exchange(path.candidate, nullptr);
  path.session->joined = loop_.now();
  break_connection();
}

// A login ends the session with the same identity in its own portal group. On LIO that is also as
// far as a registration lets other sessions write, so each session that is to register does this.
Task<bool> Connection::end_old_sessions(Sessions over) {
  for (const std::shared_ptr<PathSession>& via : over) {
    for (std::size_t index = 0; index < paths_.size(); ++index) {
      if (!paths_[index].may_linger || via->ended_here.contains(index)) continue;
      if (via->closed) co_return false;
      via->ending_login = {};
      const Status ended = co_await source_.end_session(index, via->index, via->ending_login);
      if (via->closed) co_return false;
      if (!ended.ok()) {
        const std::string problem = fmt::format("the old session through {} cannot be ended: {}",
                                                source_.describe(index), ended.error().message);
        if (!fences_single_sessions(info_)) {
          set_problem(via->index, problem);
          co_return false;
        }
        log::warning("LUN {}: {}; it is fenced instead", info_.id, problem);
      }
      // Otherwise the path may have had, and lost, another session meanwhile.
      if (disturbed_) co_return false;
      via->ended_here.insert(index);
    }
  }
  co_return true;
}

}  // namespace covol
