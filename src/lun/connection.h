// The sessions of a Lun, and the state that lun.h describes: ready or broken, settled or in doubt.
// connection.cpp sends commands and breaks the connection; recovery.cpp mends it.
//
// Invariants: while ready(), every session is registered and nothing else sends on it. Registering
// starts only when no command is in flight, so each write in doubt is known by then.
#pragma once

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "lun/lun.h"
#include "lun/registering.h"
#include "lun/scsi.h"

namespace covol {

class Connection {
 public:
  enum class Kind : std::uint8_t {
    kHarmless,     // May take effect late without harm.
    kWrite,        // Is in doubt if it gets no status.
    kReservation,  // Goes to the first session, and a conflict is an ordinary answer.
  };

  struct Attempt {
    scsi::Verdict verdict = scsi::Verdict::kPathUnusable;
    ScsiReply reply;
    bool answered = false;
  };

  Connection(Loop& loop, PathSource& source, LunInfo info, ReservationKey key);

  static Error stopped_error();

  void start();
  Task<> unregister();
  // Commands in flight fail, but may not have returned yet when this ends.
  Task<> stop();

  [[nodiscard]] const LunInfo& info() const { return info_; }
  [[nodiscard]] ReservationKey key() const { return key_; }
  [[nodiscard]] bool ready() const { return ready_; }
  [[nodiscard]] bool settled() const { return !in_doubt_; }
  [[nodiscard]] bool stopped() const { return stop_.is_set(); }
  [[nodiscard]] bool cache_may_be_volatile() const { return volatile_cache_; }
  [[nodiscard]] std::uint64_t generation() const { return generation_; }
  [[nodiscard]] std::uint64_t cache_losses() const { return cache_losses_; }
  [[nodiscard]] std::size_t session_count() const;
  [[nodiscard]] std::vector<PathState> paths() const;
  Condition& changed() { return changed_; }

  Task<Status> until_ready();
  // Ready as well.
  Task<Status> until_settled();
  // Waits longer the more `failures` there were, and not at all for none. stop() cuts it short.
  Task<> back_off(int failures, Duration longest);

  // These two need ready(). They send once, and break the connection if the outcome calls for it.
  Task<Attempt> send(ScsiCommand command, Kind kind);
  // Waits longer for the answer with each `round`, counted from zero.
  Task<Status> reset_lun(int round);

  void break_connection();
  void count_cache_loss() { ++cache_losses_; }

 private:
  struct Path {
    std::shared_ptr<ScsiPath> session;    // Shared with the commands in flight on it.
    std::shared_ptr<ScsiPath> candidate;  // Logged in, but not yet known to lead to the LUN.
    bool login_due = true;                // Registering waits for one attempt.
    bool offered = true;                  // False while the portal answers, but lacks the LUN.
    int failures = 0;                     // Since it last was registered.
    std::string problem;
  };

  [[nodiscard]] bool ending() const { return leaving_ || stopped(); }
  std::shared_ptr<ScsiPath> pick_session(Kind kind);
  [[nodiscard]] std::vector<std::shared_ptr<ScsiPath>> sessions() const;
  void end_command();
  void lose(const ScsiPath& session, const Error& cause);
  void set_problem(std::size_t index, std::string problem);
  void close_sessions();

  // In recovery.cpp.
  Task<> supervise();
  void adopt_new_paths();
  Task<> keep_logged_in(std::size_t index);
  Task<Status> log_in(std::size_t index);
  [[nodiscard]] bool can_register() const;
  Task<> register_again();
  Task<Status> run_steps(Registering& registering);
  Task<> settle();
  Task<bool> reservation_exists();

  Loop& loop_;
  PathSource& source_;
  const LunInfo info_;
  const ReservationKey key_;

  std::deque<Path> paths_;
  std::size_t next_path_ = 0;
  std::size_t in_flight_ = 0;

  bool ready_ = false;
  bool in_doubt_ = false;
  bool disturbed_ = false;     // Something broke since registering last began.
  bool session_lost_ = false;  // Since it last was ready.
  bool looked_for_predecessor_ = false;
  bool volatile_cache_ = true;
  bool leaving_ = false;
  std::uint64_t generation_ = 1;
  std::uint64_t cache_losses_ = 0;

  Condition changed_;   // For the Lun's users.
  Condition progress_;  // For the tasks in `background_`.
  Event stop_;
  Gate background_;
};

}  // namespace covol
