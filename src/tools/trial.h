// The stage for validation: three hosts with sessions and keys of their own, and a few scratch
// sectors. A check is a script of the steps below. After the first step that goes wrong, the others
// do nothing, until tidy_up().
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "lun/lun_info.h"
#include "lun/scsi.h"
#include "tools/trial_keys.h"

namespace covol {

// Each has one session per path. The victim, which never holds the reservation unless it wins a
// race, has two more, since some arrays lose count when one key has many.
enum class Actor : std::uint8_t { kHolder, kVictim, kWitness };
inline constexpr std::array kActors = {Actor::kHolder, Actor::kVictim, Actor::kWitness};

// What the victim and the witness add to the node's initiator name, if they need names of their
// own.
inline constexpr std::array<std::string_view, 3> kActorSuffixes = {"", ".validate1", ".validate2"};

// No volume keeps anything here, so not even a race with formatting harms one.
inline constexpr DiskOffset kScratchOffset{kMiB};

class Trial {
 public:
  static constexpr Duration kResetLimit = std::chrono::seconds(10);

  // `paths` are indexes of a PathSource.
  Trial(Loop& loop, const MakePaths& make_paths, LunInfo lun, std::vector<std::size_t> paths,
        bool distinct_names);

  // Logs in wherever there is no session, and fails if one stays missing.
  Task<Status> log_in();
  // Removes this trial's keys and no others, puts the scratch sectors back, and starts afresh.
  Task<Status> tidy_up();

  // kRefused: the array did something wrong. Any other error: nobody can tell.
  [[nodiscard]] const Status& outcome() const { return outcome_; }
  [[nodiscard]] bool ok() const { return outcome_.ok(); }
  void fail(std::string what);
  // Whether a host that had registered was kept from writing.
  [[nodiscard]] bool locked_out_a_registrant() const { return locked_out_a_registrant_; }

  [[nodiscard]] Loop& loop() const { return loop_; }
  [[nodiscard]] std::size_t scratch_sectors() const { return scratch_sectors_; }

  // Registers or unregisters each of the actor's sessions.
  Task<> enrol(Actor actor) { return set_key(actor, player(actor).key); }
  Task<> withdraw(Actor actor) { return set_key(actor, {}); }

  // These say whether the target carried the command out, rather than answer with a conflict.
  Task<bool> reserve(Actor actor);
  Task<bool> preempt(Actor actor, Actor whom);
  // Different bytes each time.
  Task<bool> scribble(Actor actor, std::size_t scratch_sector);
  // Nothing if the array has no UNMAP.
  Task<std::optional<bool>> unmap(Actor actor);

  Task<> reset_lun(Actor actor);
  Task<bool> cache_may_be_volatile(Actor actor);
  Task<Bytes> read_scratch();
  // Drops the sessions, as a crash does.
  void hang_up(Actor actor);
  // Logs in again on the first path, as a restarted daemon does. The old session is kept, as the
  // one that expect_old_session_fenced() tries.
  Task<> log_in_again(Actor actor);

  // Every path must list these actors' keys, once for each session, and show that holder.
  Task<> expect_state(std::vector<Actor> registered, std::optional<Actor> holder);
  // On each of the actor's sessions. Only under a reservation of this trial. `who` is for the
  // report.
  Task<> expect_writes(Actor actor, std::string who);
  Task<> expect_fenced(Actor actor, std::string who);
  Task<> expect_old_session_fenced();

 private:
  struct Seat {
    std::size_t path = 0;
    SessionRole role = SessionRole::kMember;
    std::unique_ptr<ScsiPath> session;
  };
  struct Player {
    ReservationKey key{};
    std::unique_ptr<PathSource> source;
    std::vector<Seat> seats;
  };

  Player& player(Actor actor) { return players_.at(raw(actor)); }
  [[nodiscard]] std::uint64_t scratch_sector() const;
  void note(const Error& error);
  Task<Result<ByteView>> send(ScsiPath& session, ScsiCommand command, std::string_view action);
  Task<bool> attempt(ScsiPath* session, ScsiCommand command, std::string_view action);
  Task<bool> write(ScsiPath* session, std::size_t sector, Bytes data);
  Task<> set_key(Actor actor, ReservationKey key);
  Task<> save_scratch();
  Task<Result<std::vector<ReservationKey>>> list_keys();
  Task<> tell(ScsiPath* session, scsi::ReserveOut action, ReservationKey own,
              ReservationKey argument);
  ScsiPath* any_session(Actor actor);
  void drop(const ScsiPath* session);
  Task<> replace_lost_sessions();
  Task<Status> remove_keys();
  Task<Status> restore_scratch();
  Task<Status> rewrite_scratch(ScsiPath& session);

  Loop& loop_;
  const LunInfo lun_;
  const TrialKeys keys_;
  const std::size_t scratch_sectors_;
  std::array<Player, kActors.size()> players_;
  std::unique_ptr<ScsiPath> old_session_;
  std::vector<std::unique_ptr<ScsiPath>> hung_up_;  // Until their commands have returned.
  Status outcome_;
  bool locked_out_a_registrant_ = false;
  Bytes original_;        // The scratch sectors, read under the present reservation.
  bool changed_ = false;  // They may differ from that.
};

}  // namespace covol
