// A node's pulse on one volume. Each beat writes the node's slot and then reads the roster and the
// reservation; everything that the node believes about its rights follows from these sightings.
#pragma once

#include <deque>
#include <optional>
#include <string>

#include "format/roster.h"
#include "format/slot.h"
#include "route/route.h"
#include "runtime/sync.h"

namespace covol {

inline constexpr Duration kHeartbeatInterval = std::chrono::milliseconds(250);

struct Sighting {
  std::uint64_t beat = 0;
  TimePoint sent;                // When the slot's write was sent, before anything was read.
  std::uint64_t generation = 0;  // The Lun's, throughout the beat.
  Roster roster;
  bool direct = false;                     // Not through the coordinator.
  std::optional<Reservation> reservation;  // Known only if direct.
};

class Heartbeat {
 public:
  // `inherited` is what this node's last process left in the slot.
  Heartbeat(Loop& loop, Route& route, const Uuid& volume, NodeId self, const Slot& inherited);

  // Beats until stop(), until another process is found writing this node's slot, or until the
  // roster bans this node.
  Task<> run();
  void stop();
  // After run() has ended: tells the others that this process has left, or is restarting.
  Task<> sign_off();
  // Beats as soon as it can.
  void hurry();

  // Why there will be no more beats.
  [[nodiscard]] const Status& health() const { return health_; }
  // Why the last beat failed; empty if it did not.
  [[nodiscard]] const std::string& problem() const { return problem_; }
  // Null before the first. The pointer is good until the next wait.
  [[nodiscard]] const Sighting* latest() const { return latest_ ? &*latest_ : nullptr; }
  [[nodiscard]] std::uint64_t beats_started() const { return slot_.counter; }
  // Notified at each sighting, and when the health changes.
  Condition& changed() { return changed_; }

  // How long this node has been a reliable witness since `start`. Time counts only while its own
  // beats are prompt: when the array or this host stalls, that says nothing about anybody else.
  [[nodiscard]] Duration watched_since(TimePoint start) const;
  [[nodiscard]] bool is_prompt() const;
  // Without a break.
  [[nodiscard]] Duration prompt_for() const;

  // What the next beats say.
  void set_incarnation(Incarnation incarnation);
  [[nodiscard]] Incarnation incarnation() const { return slot_.incarnation; }
  void set_retired(Incarnation incarnation) { slot_.retired = incarnation; }
  void set_restarting(bool restarting) { slot_.restarting = restarting; }
  void set_followers(std::size_t count) { slot_.followers = static_cast<std::uint16_t>(count); }
  void set_successor(std::optional<NodeId> node) { slot_.successor = node; }
  void saw_commit(std::uint64_t commit) { slot_.commit_seen = std::max(slot_.commit_seen, commit); }
  [[nodiscard]] std::uint64_t commit_seen() const { return slot_.commit_seen; }

  [[nodiscard]] Loop& loop() const { return loop_; }
  [[nodiscard]] Route& route() const { return route_; }
  [[nodiscard]] Lun& lun() const { return route_.lun(); }
  [[nodiscard]] const Uuid& volume() const { return volume_; }
  [[nodiscard]] std::uint64_t process() const { return slot_.process; }
  [[nodiscard]] NodeId self() const { return self_; }

 private:
  Task<Status> beat();
  Task<Status> check_slot_is_ours();
  Task<Status> write_slot();
  void note_timing(std::uint64_t generation);
  void halt(Error reason);

  Loop& loop_;
  Route& route_;
  Uuid volume_;
  NodeId self_;
  std::uint64_t inherited_process_;
  Slot slot_;
  std::optional<Sighting> latest_;
  TimePoint witness_since_;  // The first beat of this generation.
  TimePoint last_beat_ended_;
  std::deque<std::pair<TimePoint, TimePoint>> lapses_;  // Since then: when beats were late.
  std::uint64_t slot_checked_in_ = 0;                   // A generation.
  bool hurried_ = false;
  Status health_;
  std::string problem_;
  Condition changed_;
  Condition wake_;
};

// Follows another node's slot, to tell how long it has been silent.
struct SlotWatch {
  Slot slot;
  TimePoint unchanged_since;

  void observe(const Slot& seen, TimePoint now) {
    if (seen != slot) *this = {seen, now};
  }
};

// The refusal to run beside another host that has this node's identity.
Error twin_error();
// The refusal to run on a volume whose roster bans this node.
Error removed_error();

}  // namespace covol
