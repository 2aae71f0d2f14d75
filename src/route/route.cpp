// Sends each call down the present route. switching.cpp chooses it.
#include "route/route.h"

#include <algorithm>

namespace covol {
namespace {

// A coordinator that refuses a write at once would otherwise be asked again without end.
constexpr Duration kRetryPause = std::chrono::milliseconds(20);

}  // namespace

Route::Route(Loop& loop, Lun& lun, Peers& peers)
    : loop_(loop),
      lun_(lun),
      peers_(peers),
      last_heartbeat_(loop.now()),
      changed_(loop),
      stopped_(loop),
      background_(loop) {}

void Route::start(std::optional<Incarnation> doubted) {
  if (doubted) doubt_ = Doubt{std::nullopt, *doubted};
  lun_.start(doubted.has_value());
  background_.spawn(supervise());
}

Task<> Route::stop() {
  stopped_.set();
  changed_.notify_all();
  if (conduit_) conduit_->close();
  co_await lun_.stop();
  co_await background_.drain();
}

bool Route::ready() const {
  return redirected() ? conduit_ && conduit_->is_open() && !returning_ : lun_.ready();
}

bool Route::holds_writes() const { return doubt_ || (redirected() && !fenced_); }

bool Route::is_settled() const {
  return !stopped_.is_set() && ready() && !holds_writes() && (redirected() || lun_.settled());
}

void Route::saw_roster(const Roster& roster) {
  if (!doubt_) return;
  if (!doubt_->epoch) doubt_->epoch = roster.epoch;
  const bool gone =
      doubt_->incarnation <= roster.last_incarnation &&
      std::ranges::count(roster.entries, doubt_->incarnation, &RosterEntry::incarnation) == 0;
  if (roster.epoch <= doubt_->epoch && !gone) return;
  doubt_.reset();
  changed_.notify_all();
}

std::uint64_t Route::cache_losses() const {
  return cache_losses_ + lun_.cache_losses() + (conduit_ ? conduit_->cache_losses() : 0);
}

template <typename Direct, typename Forwarded>
Task<Status> Route::travel(Traffic traffic, Direct direct, Forwarded forwarded) {
  for (;;) {
    if (stopped_.is_set()) co_return Error{Errc::kStopped, "the connection to the LUN was stopped"};
    if ((redirected() && !ready()) || (traffic == Traffic::kWrite && holds_writes())) {
      co_await changed_.wait();
      continue;
    }
    Status status;
    bool interrupted = false;
    if (redirected()) {
      const std::shared_ptr<Conduit> conduit = conduit_;
      status = co_await forwarded(*conduit);
      interrupted = status.is(Errc::kConflict) || !conduit->is_open();
    } else {
      const std::uint64_t suspensions = suspensions_;
      status = co_await direct();
      interrupted = suspensions != suspensions_;
    }
    if (traffic == Traffic::kHeartbeat && status.ok()) last_heartbeat_ = loop_.now();
    // A heartbeat that landed twice, with another in between, would look like silence.
    if (status.ok() || !interrupted || traffic == Traffic::kHeartbeat) co_return status;
    co_await stopped_.wait_for(kRetryPause);
  }
}

Task<Status> Route::read_into(DiskOffset offset, Scatter data) {
  return travel(
      Traffic::kHarmless, [=, this] { return lun_.read_into(offset, data); },
      [=](Conduit& conduit) { return conduit.read(offset, data, false); });
}

Task<Status> Route::read_urgently(DiskOffset offset, ByteSpan data) {
  return travel(
      Traffic::kHarmless, [=, this] { return lun_.read_urgently(offset, data); },
      [=](Conduit& conduit) { return conduit.read(offset, data, true); });
}

Task<Status> Route::write(DiskOffset offset, std::span<const ByteView> parts, WriteGuard& guard) {
  return travel(
      Traffic::kWrite, [=, this, &guard] { return lun_.write(offset, parts, guard); },
      [=, this, &guard](Conduit& conduit) {
        return conduit.write(incarnation_, offset, parts, guard);
      });
}

Task<Status> Route::flush() {
  return travel(
      Traffic::kHarmless, [this] { return lun_.flush(); },
      [](Conduit& conduit) { return conduit.flush(); });
}

Task<Status> Route::write_heartbeat(DiskOffset offset, ByteView data) {
  return travel(
      Traffic::kHeartbeat, [=, this] { return lun_.write_heartbeat(offset, data); },
      [=](Conduit& conduit) { return conduit.write_heartbeat(data); });
}

}  // namespace covol
