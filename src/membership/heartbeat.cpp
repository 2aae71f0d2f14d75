#include "membership/heartbeat.h"

#include "format/layout.h"

namespace covol {
namespace {

// A beat that ends later than this after the one before was sent is not prompt.
constexpr Duration kPromptWithin = 4 * kHeartbeatInterval;
constexpr std::size_t kMaxLapses = 4096;

// Reads that do not wait behind file data.
class UrgentReader final : public DiskReader {
 public:
  explicit UrgentReader(Route& route) : route_(route) {}
  Task<Status> read(DiskOffset offset, ByteSpan data) override {
    return route_.read_urgently(offset, data);
  }

 private:
  Route& route_;
};

}  // namespace

Error twin_error() {
  return {Errc::kRefused,
          "another running host has this node's identity and reservation key; if this host is a "
          "clone, empty its state folder, give it a name and an initiator name of its own, and "
          "join it to the cluster"};
}

Error removed_error() { return {Errc::kRefused, "this node was removed from the cluster"}; }

Heartbeat::Heartbeat(Loop& loop, Route& route, const Uuid& volume, NodeId self,
                     const Slot& inherited)
    : loop_(loop),
      route_(route),
      volume_(volume),
      self_(self),
      inherited_process_(inherited.process),
      slot_{.process = loop.random() | 1,
            .retired = inherited.retired,
            .commit_seen = inherited.commit_seen},
      changed_(loop),
      wake_(loop) {}

Task<> Heartbeat::run() {
  while (health_.ok()) {
    const TimePoint due = loop_.now() + kHeartbeatInterval;
    hurried_ = false;
    const std::uint64_t generation = lun().generation();
    const Status beaten = co_await beat();
    // Writes wait for the first beat of a new generation.
    if (generation != lun().generation()) hurried_ = true;
    problem_ = beaten.ok() ? "" : beaten.error().message;
    if (health_.ok() && !hurried_) co_await wake_.wait_for(due - loop_.now());
  }
}

void Heartbeat::stop() { halt({Errc::kStopped, "the volume is stopping"}); }

void Heartbeat::halt(Error reason) {
  if (health_.ok()) health_ = std::move(reason);
  wake_.notify_all();
  changed_.notify_all();
}

void Heartbeat::hurry() {
  hurried_ = true;
  wake_.notify_all();
}

Task<> Heartbeat::sign_off() {
  if (!health_.is(Errc::kStopped) || !route_.ready()) co_return;
  slot_.stopped = !slot_.restarting;
  // If it fails, the others find out by this node's silence.
  [[maybe_unused]] const Status written = co_await write_slot();
}

void Heartbeat::set_incarnation(Incarnation incarnation) {
  slot_.incarnation = incarnation;
  route_.set_incarnation(incarnation);
}

bool Heartbeat::is_prompt() const {
  return latest_ && latest_->generation == lun().generation() &&
         loop_.now() - latest_->sent <= kPromptWithin;
}

Duration Heartbeat::watched_since(TimePoint start) const {
  if (!is_prompt()) return Duration::zero();
  start = std::max(start, witness_since_);
  Duration watched = loop_.now() - start;
  for (auto lapse = lapses_.rbegin(); lapse != lapses_.rend() && lapse->second > start; ++lapse) {
    watched -= lapse->second - std::max(lapse->first, start);
  }
  return watched;
}

Duration Heartbeat::prompt_for() const {
  return watched_since(lapses_.empty() ? witness_since_ : lapses_.back().second);
}

// A late beat counts for as much as a prompt one, so deadlines still pass on a slow array.
void Heartbeat::note_timing(std::uint64_t generation) {
  const TimePoint now = loop_.now();
  const TimePoint was_due = std::exchange(last_beat_ended_, now) + kHeartbeatInterval;
  if (!latest_ || latest_->generation != generation) {
    witness_since_ = now;
    lapses_.clear();
  } else if (!is_prompt() && was_due < now) {
    lapses_.emplace_back(was_due, now);
  }
  if (lapses_.size() > kMaxLapses) {
    witness_since_ = lapses_.front().second;
    lapses_.pop_front();
  }
}

Task<Status> Heartbeat::write_slot() {
  ++slot_.counter;
  const Bytes block = seal_slot(volume_, slot_);
  co_return co_await route_.write_heartbeat(layout::heartbeat_of(self_), block);
}

// Whoever formats the LUN anew, or starts as this node's twin, breaks our connection first.
Task<Status> Heartbeat::check_slot_is_ours() {
  UrgentReader reader(route_);
  MirrorState unused;
  const Result<Roster> roster = co_await read_roster(reader, volume_, unused);
  if (!roster.ok()) co_return roster.error();
  const Result<Slot> found = co_await read_slot(reader, volume_, self_);
  if (!found.ok()) co_return found.error();
  // Slots are not flushed, so an array that lost power may show an older process's.
  const bool ours = found->process == slot_.process || found->process == inherited_process_;
  if (found->process == 0 || ours) co_return Status{};
  co_await sleep(loop_, kPromptWithin);
  const Result<Slot> again = co_await read_slot(reader, volume_, self_);
  if (again.ok() && *again != *found) halt(twin_error());
  co_return again.ok() ? health_ : Status{again.error()};
}

Task<Status> Heartbeat::beat() {
  Sighting sighting{.generation = lun().generation()};
  if (slot_checked_in_ != sighting.generation || !problem_.empty()) {
    Status ours = co_await check_slot_is_ours();
    if (!ours.ok()) co_return ours;
    slot_checked_in_ = sighting.generation;
  }
  sighting.sent = loop_.now();
  sighting.beat = slot_.counter + 1;
  Status written = co_await write_slot();
  if (!written.ok()) co_return written;

  UrgentReader reader(route_);
  MirrorState unused;
  Result<Roster> roster = co_await read_roster(reader, volume_, unused);
  if (!roster.ok()) co_return roster.error();
  if (roster->bans(self_)) {
    halt(removed_error());
    co_return health_;
  }
  sighting.direct = !route_.redirected();
  if (sighting.direct) {
    const Result<std::optional<Reservation>> reservation = co_await lun().reservation();
    if (!reservation.ok()) co_return reservation.error();
    sighting.reservation = *reservation;
  }
  if (lun().generation() != sighting.generation) co_return Status{};

  note_timing(sighting.generation);
  route_.saw_roster(*roster);
  sighting.roster = std::move(*roster);
  latest_ = std::move(sighting);
  changed_.notify_all();
  co_return Status{};
}

}  // namespace covol
