// One LUN as one node uses it: a session per path, each registered with the node's key. Call it
// only from its loop.
//
// A lost session, a reservation conflict or a notice that registrations changed *breaks* the
// connection: generation() rises at once, nothing new is sent, and the Lun registers again:
//   1. Let the commands on healthy sessions finish.
//   2. End the old sessions of the lost paths, by logging in as them over the paths that work.
//   3. Register on each path. If writes are in doubt, a session was lost or old registrations of
//      the key linger, PREEMPT the node's own key, and register again where that removed it.
//   4. For writes in doubt, run the barrier. That settles them only if a reservation existed at
//      step 3. Otherwise the Lun is ready but not settled, and starts again once there is one.
// Being registered again gives no right to write: each write asks its guard, and a guard opens only
// on what was read from the LUN in the current generation.
//
// A silent session counts as lost only once there is another way to go. A path that returns breaks
// the connection too, after its probation. docs/multipath.md has the rules.
//
// Calls wait while the connection is broken. They fail with kUnreachable while it is suspended, and
// with kStopped after stop().
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lun/access.h"
#include "lun/path.h"
#include "runtime/sync.h"

namespace covol {

// Peers exchange these numbers.
enum class PathCondition : std::uint8_t {
  kDown = 0,
  kJoining = 1,  // Logged in, but on probation or not yet registered.
  kSilent = 2,   // Does not answer, and is kept for want of a better way.
  kActive = 3,   // Optimised, if the LUN has ALUA. The rest are ALUA's other states.
  kNonOptimized = 4,
  kStandby = 5,
  kTransitioning = 6,
  kUnavailable = 7,
};

struct PathState {
  std::string portal;
  bool up = false;      // Neither down, joining nor silent.
  std::string problem;  // Why it is not up.
  PathCondition condition = PathCondition::kDown;
};

// What a suspended Lun could go back to.
enum class Prospect : std::uint8_t { kNoPath, kOnProbation, kProvenPath };

class Lun final : public LunAccess {
 public:
  // `paths` must outlive the Lun. A path that leads to another LUN than `info.id` is not used.
  Lun(Loop& loop, PathSource& paths, LunInfo info, ReservationKey key);
  ~Lun() override;

  // Connects in the background, for as long as it takes. Registrations of the key that are already
  // there belong to an earlier process, whose writes count as in doubt. With
  // `predecessor_in_doubt` they do even if its registrations are gone.
  void start(bool predecessor_in_doubt = false);
  // Unregisters, within a bounded time, unless the key holds the reservation, which must stay.
  // For a node that has finished its I/O; call stop() next.
  Task<> unregister();
  // The same, but it first releases the key's reservation, after which anybody can write. Refuses
  // while writes are in doubt. After a failure, the reservation and the key may or may not be left.
  Task<Status> release();
  // Drops the sessions, fails every call and waits for them to return. May be called repeatedly.
  // It cannot end a guard's wait_until_open(): make those fail first.
  Task<> stop();

  // No session is worth waiting for: each is lost, overdue, or on a port that carries no I/O.
  [[nodiscard]] bool stranded() const;
  // For a node that goes another way. Gives up every session, and registers on no new one until
  // resume(). When it ends, settled() tells whether writes are in doubt. Both raise generation().
  Task<> suspend();
  void resume();
  [[nodiscard]] bool suspended() const;
  [[nodiscard]] Prospect prospect() const;

  [[nodiscard]] const LunInfo& info() const override;
  [[nodiscard]] ReservationKey key() const;
  // Registered on at least one path, and not broken.
  [[nodiscard]] bool ready() const;
  // No write is in doubt.
  [[nodiscard]] bool settled() const;
  [[nodiscard]] std::uint64_t generation() const;
  // Rises when a session ends and the LUN has, or may have, a volatile cache.
  [[nodiscard]] std::uint64_t cache_losses() const override;
  [[nodiscard]] bool cache_may_be_volatile() const override;
  [[nodiscard]] std::vector<PathState> paths() const;
  // Notified when ready(), settled() or generation() changes, and on stop().
  Condition& changed();

  // Reads and writes are whole sectors, of any length. Only a bounded number are at the target at a
  // time, so that heartbeats do not wait long behind them. A read that fits one command, like
  // reservation() and keys(), was sent in the generation in which it returns.
  Task<Status> read_into(DiskOffset offset, Scatter data) override;
  // A command in doubt is neither retried nor failed before it is settled, except by stop() and
  // suspend().
  Task<Status> write(DiskOffset offset, std::span<const ByteView> parts,
                     WriteGuard& guard) override;
  // Guarded and settled like a write. Afterwards these sectors may hold anything.
  Task<Status> unmap(DiskOffset offset, std::uint64_t bytes, WriteGuard& guard);
  // Concurrent calls share commands.
  Task<Status> flush() override;

  // The heartbeat's write: unguarded, ahead of queued I/O, and allowed while not settled. It is
  // never in doubt, as a late one does no harm; it fails if the connection breaks under it.
  Task<Status> write_heartbeat(DiskOffset offset, ByteView data);
  // Like read(), but ahead of queued I/O.
  Task<Status> read_urgently(DiskOffset offset, ByteSpan data);

  // The smallest size that the working paths show now, within a bounded time. It is passed to
  // expect_size().
  Task<Result<std::uint64_t>> measure();
  // Raises the size in info(). A path that shows less is not used.
  void expect_size(std::uint64_t size_bytes);

  Task<Result<std::optional<Reservation>>> reservation();
  Task<Result<std::vector<ReservationKey>>> keys();

  // reserve() and preempt() are sent in the generation given or not at all, since they act on what
  // the caller saw in it. Both work while not settled. kConflict: the generation is over, or the
  // target refused; look again. kOutcomeUnknown: the session was lost, and has since been ended.
  //
  // Reserves Write Exclusive - Registrants Only. If the Lun is not settled, success ends the
  // generation, as the writes in doubt can now be fenced.
  Task<Status> reserve(std::uint64_t generation);
  // Removes another key's registrations, and takes the reservation if that key holds it.
  Task<Status> preempt(ReservationKey victim, std::uint64_t generation);
  // Proof that the target has finished the commands of everybody preempted before the call: a LUN
  // RESET, repeated until it is answered.
  Task<Status> barrier();
  // For storage that may go on with a write after the reset: every barrier then waits this long.
  void set_barrier_wait(Duration wait);

 private:
  class Commands;
  std::unique_ptr<Commands> commands_;
};

}  // namespace covol
