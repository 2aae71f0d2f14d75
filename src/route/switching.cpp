// The part of Route that decides which way to go.
#include <algorithm>

#include "route/route.h"

namespace covol {
namespace {

using namespace std::chrono_literals;

constexpr Duration kCalmTick = 250ms;
constexpr Duration kTroubledTick = 50ms;
constexpr Duration kStrandedFor = 400ms;  // Time enough to log in again after a reset connection.
constexpr Duration kOverdueAfter = 1s;
constexpr Duration kLastWritesLimit = 1s;

Task<> dispose_of(std::shared_ptr<Conduit> conduit) { co_await conduit->drain(); }

}  // namespace

Task<> Route::supervise() {
  while (!stopped_.is_set()) {
    if (conduit_ && !conduit_->is_open()) disconnect();
    Task<> tending = redirected() ? tend_redirected() : tend_direct();
    co_await tending;
    const bool calm = !redirected() && !stranded_since_ && !doubt_ && !heartbeat_is_overdue();
    co_await stopped_.wait_for(calm ? kCalmTick : kTroubledTick);
  }
  disconnect();
}

bool Route::heartbeat_is_overdue() const { return loop_.now() - last_heartbeat_ > kOverdueAfter; }

bool Route::has_been_stranded() {
  if (!lun_.stranded()) {
    stranded_since_.reset();
    return false;
  }
  if (!stranded_since_) stranded_since_ = loop_.now();
  return loop_.now() - *stranded_since_ >= kStrandedFor;
}

Task<std::optional<Candidacy>> Route::look_for_forwarder() {
  const std::vector<Candidacy> answers = co_await peers_.canvass(kCanvassLimit);
  for (const Candidacy& answer : answers) {
    if (answer.epoch > hearsay_.epoch) hearsay_ = {answer.epoch, answer.node};
  }
  const std::optional<Candidacy> found = find_forwarder(answers);
  co_return stopped_.is_set() ? std::nullopt : found;
}

// The sessions are given up only once the other way is known to work.
Task<> Route::tend_direct() {
  if (!has_been_stranded() && !doubt_ && !heartbeat_is_overdue()) co_return;
  const std::optional<Candidacy> forwarder = co_await look_for_forwarder();
  if (!forwarder) {
    co_await stopped_.wait_for(kTroubledTick);
    co_return;
  }
  if (!has_been_stranded() && !doubt_) co_return;
  const bool connected = co_await connect(forwarder->node);
  if (!connected || !has_been_stranded()) {
    disconnect();
    co_return;
  }
  fenced_ = false;
  ++suspensions_;
  ++cache_losses_;
  co_await lun_.suspend();
  background_.spawn(fence(conduit_));
  changed_.notify_all();
}

Task<> Route::tend_redirected() {
  if (lun_.prospect() == Prospect::kProvenPath) co_return co_await return_to_direct();
  if (conduit_ && !heartbeat_is_overdue()) co_return;
  const std::optional<Candidacy> forwarder = co_await look_for_forwarder();
  if (conduit_ && (!forwarder || forwarder->epoch <= conduit_->epoch())) co_return;
  disconnect();
  bool connected = false;
  if (forwarder) connected = co_await connect(forwarder->node);
  if (connected) {
    if (!fenced_) background_.spawn(fence(conduit_));
  } else if (lun_.prospect() != Prospect::kNoPath) {
    co_await return_to_direct();
  }
}

Task<bool> Route::connect(NodeId coordinator) {
  conduit_ = std::make_shared<Conduit>(loop_);
  const bool opened = co_await conduit_->open(peers_, coordinator);
  if (!opened || conduit_->epoch() < newest_epoch_ || conduit_->info().id != info().id) {
    disconnect();
    co_return false;
  }
  newest_epoch_ = conduit_->epoch();
  doubt_.reset();
  changed_.notify_all();
  co_return true;
}

void Route::disconnect() {
  if (!conduit_) return;
  conduit_->close();
  if (conduit_->unanswered_writes() > 0) doubt_ = Doubt{conduit_->epoch(), incarnation_};
  // The coordinator may have seen a loss that it had no chance to report.
  cache_losses_ += conduit_->cache_losses() + 1;
  background_.spawn(dispose_of(std::move(conduit_)));
}

Task<> Route::fence(std::shared_ptr<Conduit> conduit) {
  const Status fenced = co_await conduit->fence(!lun_.settled());
  if (!fenced.ok()) conduit->close();
  if (!conduit->is_open()) co_return;
  fenced_ = true;
  changed_.notify_all();
}

Task<> Route::return_to_direct() {
  returning_ = true;
  const TimePoint deadline = loop_.now() + kLastWritesLimit;
  while (conduit_ && conduit_->is_open() && conduit_->unanswered_writes() > 0 &&
         loop_.now() < deadline) {
    co_await stopped_.wait_for(5ms);
  }
  disconnect();
  lun_.resume();
  returning_ = false;
  stranded_since_.reset();
  changed_.notify_all();
}

}  // namespace covol
