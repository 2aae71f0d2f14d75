#include "membership/election.h"

#include <algorithm>

#include "base/log.h"

namespace covol {
namespace {

constexpr Duration kCanvassLimit = std::chrono::milliseconds(300);
// After this long, a node bids although another was nominated.
constexpr Duration kNomineeHeadStart = std::chrono::seconds(2);

}  // namespace

std::optional<NodeId> nominee_of(const std::vector<Candidacy>& candidates) {
  const auto best = std::ranges::min_element(candidates, {}, [](const Candidacy& it) {
    return std::tuple(!it.eligible, it.volumes_owned, it.node);
  });
  if (best == candidates.end() || !best->eligible) return std::nullopt;
  return best->node;
}

void Election::stop() {
  stopped_ = true;
  heartbeat_.changed().notify_all();
}

Task<bool> Election::run_until_won() {
  // What was seen before now may be from this node's own last term.
  std::uint64_t handled_beat = heartbeat_.beats_started();
  heartbeat_.hurry();
  watched_.reset();
  vacant_since_.reset();
  while (!stopped_ && heartbeat_.health().ok()) {
    const Sighting* sighting = heartbeat_.latest();
    if (sighting == nullptr || sighting->beat <= handled_beat) {
      co_await heartbeat_.changed().wait();
      continue;
    }
    handled_beat = sighting->beat;
    const std::uint64_t generation = sighting->generation;
    const std::optional<Reservation> reservation = sighting->reservation;
    if (reservation != watched_) {
      watched_ = reservation;
      holder_ = {{}, heartbeat_.loop().now()};
      vacant_since_.reset();
      problem_.clear();
    }
    if (reservation && reservation->holder == heartbeat_.lun().key()) co_return true;

    bool vacant = true;
    if (reservation) vacant = co_await holder_is_gone(*reservation);
    if (vacant) {
      co_await bid(reservation, generation);
    } else {
      vacant_since_.reset();
    }
  }
  co_return false;
}

Task<bool> Election::holder_is_gone(Reservation reservation) {
  const std::optional<NodeId> node = node_of_key(cluster_, reservation.holder);
  if (!node) {
    problem_ = fmt::format(
        "the LUN is reserved by {}, which is not a key of this cluster; find the host that uses it",
        to_string(reservation.holder));
    co_return false;
  }
  const Result<Slot> slot = co_await read_slot(heartbeat_.lun(), heartbeat_.volume(), *node);
  if (!slot.ok()) co_return false;
  holder_.observe(*slot, heartbeat_.loop().now());
  co_return slot->stopped || heartbeat_.watched_since(holder_.unchanged_since) >= dead_after_;
}

Task<> Election::bid(std::optional<Reservation> reservation, std::uint64_t generation) {
  const std::vector<Candidacy> candidates = co_await peers_.canvass(kCanvassLimit);
  if (stopped_) co_return;
  if (reservation && std::ranges::any_of(candidates, &Candidacy::coordinating)) co_return;

  const TimePoint now = heartbeat_.loop().now();
  const TimePoint since = vacant_since_.value_or(now);
  vacant_since_ = since;
  const NodeId self = heartbeat_.self();
  if (nominee_of(candidates).value_or(self) != self && now - since < kNomineeHeadStart) co_return;

  // Always by PREEMPT: between a RELEASE and a RESERVE, anybody could write.
  Lun& lun = heartbeat_.lun();
  Task<Status> attempt =
      reservation ? lun.preempt(reservation->holder, generation) : lun.reserve(generation);
  const Status taken = co_await attempt;
  if (taken.ok()) heartbeat_.hurry();
}

}  // namespace covol
