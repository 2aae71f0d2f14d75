// Random faults. Each strikes, lasts for a while and heals by itself. In a harsh run they overlap,
// and follow each other into the middle of recoveries. In a gentle one they come one at a time, and
// are only those that the design rides out with no eviction and no error.
#pragma once

#include "faults/load.h"

namespace covol::test {

class Faults {
 public:
  Faults(SimCluster& cluster, Load& load, Witness& witness, bool gentle);
  ~Faults();

  // Starts one, at a moment when calls are under way.
  void strike();
  // Cuts every fault short, and starts no more.
  void heal();
  [[nodiscard]] bool are_over() const { return active_.running() == 0; }

 private:
  enum class Trouble : std::uint8_t { kNone, kCut, kSilent, kFrozen };
  using Fault = Task<> (Faults::*)(std::size_t node, Duration time);
  struct Kind {
    std::string_view name;
    Fault fault;
    // The longest that it lasts in a gentle run; zero if it has no place there.
    Duration gentle_limit;
    std::uint64_t rarity = 5;  // One harsh run in so many has it.
  };
  struct Node {
    std::vector<Trouble> paths;
    std::vector<SimInitiator*> initiators;  // Of all its processes.
    Duration data_delay{};
    Duration metadata_delay{};
    bool stall_reservation_command = false;
    std::function<void()> at_journal_change;
  };

  static std::span<const Kind> all_kinds();
  std::size_t pick_victim();
  std::size_t other_than(std::size_t node);
  Task<> strike_after(Duration delay, std::size_t node, Kind kind);
  Task<> want_file_after(Duration delay, std::size_t owner);
  // These do nothing in a gentle run.
  void follow_up(std::size_t node);
  void follow_up_with(std::size_t node, std::initializer_list<Fault> choices);
  Task<> harass_redirected(std::size_t node, Duration time);
  Task<> last(Duration time) { return healed_.wait_for(time); }

  // Processes and administrators.
  void adopt(std::size_t node);
  void restart(std::size_t node);
  Task<> kill(std::size_t node, Duration time);
  Task<> stop(std::size_t node, Duration time);
  Task<> replace_daemon(std::size_t node, Duration time);
  Task<> kill_daemon(std::size_t node, Duration time);
  void part_with(std::size_t node, Parting parting, Duration time);
  Task<> freeze(std::size_t node, Duration time);
  Task<> redirect_files(std::size_t node, Duration time);
  Task<> move(std::size_t node, Duration time);

  // The cluster network.
  Task<> break_streams(std::size_t node, Duration time);
  Task<> strand_frames(std::size_t node, Duration time);
  Task<> partition(std::size_t node, Duration time);
  Task<> isolate_coordinator(std::size_t node, Duration time);

  // Storage, in faults_storage.cpp.
  void set_trouble(std::size_t node, std::size_t path, Trouble trouble);
  void see_command(std::size_t node, std::size_t path, const ScsiCommand& command);
  Duration delay_of(const SimWrite& write);
  Trouble any_trouble();
  Task<> trouble_path(std::size_t node, std::size_t path, Trouble trouble, Duration time);
  Task<> lose_one_path(std::size_t node, Duration time);
  Task<> lose_all_paths(std::size_t node, Duration time);
  Task<> redirect_blocks(std::size_t node, Duration time);
  Task<> drop_sessions(std::size_t node, Duration time);
  Task<> hold_commands(std::size_t node, Duration time);
  Task<> stall_registering(std::size_t node, Duration time);
  Task<> slow_writes(std::size_t node, Duration time);
  Task<> vanish_while_writing(std::size_t node, Duration time);
  Task<> slow_resets(std::size_t node, Duration time);
  Task<> stall_array(std::size_t node, Duration time);
  Task<> restart_target(std::size_t node, Duration time);
  Task<> cut_power(std::size_t node, Duration time);
  Task<> power_on_after(std::size_t node, Duration time);

  SimCluster& cluster_;
  SimLoop& dice_;
  Load& load_;
  Witness& witness_;
  bool gentle_;
  std::vector<Kind> kinds_;  // Those of this run.
  std::vector<Node> nodes_;
  std::size_t last_victim_ = 0;
  Event healed_;
  Gate active_;
};

}  // namespace covol::test
