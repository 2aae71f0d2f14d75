// What the nodes do during a fault run: several users on each, all at once. They share two small
// files and a log, keep a file per node, and make, rename and delete scratch files. In some runs
// they also fight over a lock, or over the blocks of one file, or make clones and snapshots.
#pragma once

#include "faults/user.h"

namespace covol::test {

class Load {
 public:
  // Makes the files, and starts users on every node.
  Load(SimCluster& cluster, History& history, Witness& witness);
  // Kills the nodes.
  ~Load();

  // Call these after the node was started, and before it is stopped or killed.
  void node_started(std::size_t node);
  void node_ends(std::size_t node, bool killed);
  // Its users go on, and their unanswered calls are made again.
  void daemon_replaced() { history_.upset(); }
  // The node's last process has stopped, with all that it needed for keeping its writes.
  void node_stopped_cleanly(std::size_t node);
  void set_redirected(std::size_t node, bool redirected);
  // Every user that is resting makes its next few calls without a pause.
  void hurry();
  // Starts a program on `node` that writes to the file of `owner`, reads it a moment later, and
  // ends.
  void drop_in(std::size_t node, std::size_t owner);

  // The users finish their calls and close their files.
  void finish();
  [[nodiscard]] bool is_idle() const { return users_.running() == 0; }
  // Once idle: every node reads everything, and then changes something. No call may fail.
  void start_verifying();

 private:
  enum class Role : std::uint8_t { kOwner, kSharer, kReader, kNamer };
  // A scratch file goes through these in order, each step by one call that must take effect once.
  enum class Stage : std::uint8_t { kUnmade, kFirstName, kSecondName, kDeleted };
  struct Scratch {
    KnownFile file;
    Stage reached = Stage::kUnmade;
    Stage attempted = Stage::kUnmade;

    [[nodiscard]] std::string name(Stage stage) const;
  };

  // A file of a snapshot, as it was first read.
  struct Keepsake {
    InodeId inode{};
    KnownFile original;
    Bytes data;
  };

  KnownFile describe_file(std::size_t places);
  KnownFile make_file(std::size_t places);
  Task<> work(Process& process, Role role);
  Task<> run_once(Process& process, KnownFile file);
  Task<> settle_strays(Process& process);
  Task<> use(User& user, KnownFile file, bool writes);
  Task<> share(User& user);
  Task<> look_around(User& user);
  Task<> verify(Process& process);

  // In load_contests.cpp.
  Task<> duel(Process& process);
  Task<> keep_locking(Process& process);
  Task<> lock_once(User& user);

  // In load_copies.cpp. These say whether they succeeded.
  Task<> keep_copying(Process& process);
  Task<bool> copy_once(User& user, std::string name);
  Task<bool> clone_and_restore(User& user, std::string name);
  Task<bool> check_keepsake(User& user, const std::string& snapshot, Keepsake kept);
  Task<> verify_keepsakes(User& user);

  // In load_names.cpp.
  Task<bool> advance(User& user, Scratch& scratch);
  Task<> use_scratch(User& user, Scratch*& scratch);
  Task<> visit(User& user, Scratch& scratch);
  Task<> verify_names(User& user);

  SimCluster& cluster_;
  SimLoop& dice_;
  History& history_;
  Witness& witness_;
  Duration longest_rest_;
  std::vector<KnownFile> shared_;
  std::vector<KnownFile> owned_;  // By node.
  KnownFile log_;
  std::optional<KnownFile> contested_;
  std::optional<KnownFile> locked_;
  bool copies_ = false;
  std::size_t copies_begun_ = 0;
  std::map<std::string, std::vector<Keepsake>> keepsakes_;  // Until their deletion begins.
  std::uint64_t locks_granted_ = 0;
  std::size_t appends_ = 0;
  std::deque<Scratch> scratches_;
  std::deque<Process> processes_;
  std::vector<Process*> nodes_;
  std::vector<std::function<void()>> resting_;
  bool finishing_ = false;
  Gate users_;
};

}  // namespace covol::test
