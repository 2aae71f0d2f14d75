// The sessions of a Lun, and the state that lun.h describes: ready or broken, settled or in doubt.
// connection.cpp sends commands and breaks the connection, and recovery.cpp mends it. logins.cpp
// opens and ends sessions, and watching.cpp judges them.
//
// Invariants: I/O goes only to registered sessions, and only while ready(). Registering starts only
// when no command is in flight, so each write in doubt is known by then. Pings and ALUA reports are
// sent at any time and are not counted as commands, since they change nothing.
#pragma once

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "lun/lun.h"
#include "lun/path_session.h"
#include "lun/registering.h"
#include "lun/scsi.h"

namespace covol {

class Connection {
 public:
  enum class Kind : std::uint8_t {
    kHarmless,     // May take effect late without harm.
    kWrite,        // Is in doubt if it gets no status.
    kReservation,  // Goes to the first usable session, and a conflict is an ordinary answer.
  };

  struct Attempt {
    scsi::Verdict verdict = scsi::Verdict::kPathUnusable;
    ScsiReply reply;
    bool answered = false;
  };

  Connection(Loop& loop, PathSource& source, LunInfo info, ReservationKey key);

  static Error stopped_error();

  void start(bool in_doubt);
  // Ends the I/O for good, then takes that last step on the sessions, all within a bounded time.
  // kUnreachable: it was not taken, for want of a session or because writes are in doubt.
  Task<Status> leave(Task<Status> (Registering::*last_step)());
  // Commands in flight fail, but may not have returned yet when this ends.
  Task<> stop();

  // In suspension.cpp.
  [[nodiscard]] bool stranded() const;
  Task<> suspend();
  void resume();
  [[nodiscard]] Prospect prospect() const;
  [[nodiscard]] bool suspended() const { return suspended_; }

  // In measuring.cpp.
  Task<Result<std::uint64_t>> measure();
  void expect_size(std::uint64_t size_bytes);

  [[nodiscard]] const LunInfo& info() const { return info_; }
  [[nodiscard]] ReservationKey key() const { return key_; }
  [[nodiscard]] bool ready() const { return ready_; }
  [[nodiscard]] bool settled() const { return !in_doubt_; }
  [[nodiscard]] bool stopped() const { return stop_.is_set(); }
  [[nodiscard]] bool cache_may_be_volatile() const { return volatile_cache_; }
  [[nodiscard]] std::uint64_t generation() const { return generation_; }
  [[nodiscard]] std::uint64_t cache_losses() const { return cache_losses_; }
  [[nodiscard]] std::size_t registration_count() const;
  [[nodiscard]] std::vector<PathState> paths() const;
  Condition& changed() { return changed_; }

  Task<Status> until_ready();
  // Ready as well.
  Task<Status> until_settled();
  // Waits longer the more `failures` there were, and not at all for none. stop() cuts it short.
  Task<> back_off(int failures, Duration longest);

  // These two need ready(). They send once, and break the connection if the outcome calls for it.
  // While no port serves the LUN, send() sends nothing and says to retry later.
  Task<Attempt> send(ScsiCommand command, Kind kind);
  // Waits longer for the answer with each `round`, counted from zero.
  Task<Status> reset_lun(int round);
  // The rest of a barrier. Cut short if `generation` is given and ends.
  Task<Status> wait_after_reset(std::optional<std::uint64_t> generation);
  void set_barrier_wait(Duration wait) { barrier_wait_ = wait; }

  void break_connection();
  void count_cache_loss() { ++cache_losses_; }

 private:
  using Sessions = std::vector<std::shared_ptr<PathSession>>;

  struct Path {
    [[nodiscard]] std::shared_ptr<PathSession> latest() const {
      return session ? session : candidate;
    }

    std::shared_ptr<PathSession> session;
    std::shared_ptr<PathSession> candidate;  // Leads to the LUN, and is on probation.
    Cancellation login;
    Probation probation;
    bool login_due = true;   // Registering waits for one attempt, until `logins_awaited_until_`.
    bool may_linger = true;  // The target may still have a session of it that was registered.
    bool offered = true;     // False while the portal answers, but lacks the LUN.
    int attempts = 0;        // To log in, since it last was registered.
    std::string problem;
  };

  [[nodiscard]] bool ending() const { return leaving_ || stopped(); }
  // Why calls must fail instead of waiting.
  [[nodiscard]] Status refusal() const;
  // tgt answers every command, however late.
  [[nodiscard]] bool resets_may_swallow() const { return info_.vendor != "IET"; }
  [[nodiscard]] PathState state_of(std::size_t index) const;
  // Those that have joined; then those of them whose ports take reservation commands.
  [[nodiscard]] Sessions sessions() const;
  [[nodiscard]] Sessions registrable_sessions() const;
  [[nodiscard]] Registering registering_on(const Sessions& sessions) const;
  // The best of the registered sessions, which may be one that carries no I/O.
  std::shared_ptr<PathSession> pick_session(Kind kind);
  void end_command();
  // Acts on what any reply says about the cache and the ports.
  void take_note(PathSession& session, const ScsiReply& reply);
  // Whoever calls this shares in the session, which therefore outlives the call.
  void lose(PathSession& session, const Error& cause);
  void set_problem(std::size_t index, std::string problem);
  void close_sessions();

  // In logins.cpp.
  void adopt_new_paths();
  Task<> keep_logged_in(std::size_t index);
  Task<Status> log_in(std::size_t index);
  [[nodiscard]] bool may_join(const Path& path) const;
  void join(Path& path);
  // Step 2. False if registering must start again.
  Task<bool> end_old_sessions(Sessions over);

  // In watching.cpp.
  Task<> watch();
  Task<> ping(std::shared_ptr<PathSession> session);
  void judge_silence(const std::shared_ptr<PathSession>& session);
  Task<> scout(std::shared_ptr<PathSession> session);
  void give_up(PathSession& session);
  [[nodiscard]] Error silence_of(const PathSession& session) const;
  void read_due_access();
  Task<> read_access(std::shared_ptr<PathSession> session);
  // Reads the port's state, and the LUN's size if that is due. kRefused if that is wrong.
  Task<Status> examine(PathSession& session);
  void set_access(PathSession& session, std::optional<PortAccess> access);
  void expect_new_access();

  // In recovery.cpp.
  Task<> supervise();
  void await_logins();
  [[nodiscard]] bool can_register() const;
  Task<> register_again();
  Task<Status> run_steps(Registering& registering);
  Task<> blame(std::shared_ptr<PathSession> session, Error failure);
  Task<> settle();
  Task<bool> reservation_exists();

  Loop& loop_;
  PathSource& source_;
  LunInfo info_;  // Only its size changes.
  const ReservationKey key_;

  std::deque<Path> paths_;
  std::size_t next_path_ = 0;
  std::size_t in_flight_ = 0;
  TimePoint logins_awaited_until_;
  Duration barrier_wait_{};

  bool ready_ = false;
  bool in_doubt_ = false;
  bool disturbed_ = false;     // Something broke since registering last began.
  bool session_lost_ = false;  // Since it last was ready.
  bool looked_for_predecessor_ = false;
  bool volatile_cache_ = true;
  bool leaving_ = false;
  bool suspended_ = false;
  std::uint64_t generation_ = 1;
  std::uint64_t cache_losses_ = 0;

  Condition changed_;   // For the Lun's users.
  Condition progress_;  // For the tasks in `background_`.
  Event stop_;
  Gate background_;
};

}  // namespace covol
