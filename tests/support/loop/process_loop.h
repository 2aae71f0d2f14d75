// One process's view of a SimLoop: a clock of its own, and turns that can be withheld.
#pragma once

#include <unordered_map>

#include "support/loop/sim_loop.h"

namespace covol::test {

class ProcessLoop final : public Loop {
 public:
  // The clock gains `gain_permille` thousandths on simulated time.
  ProcessLoop(SimLoop& base, std::int64_t gain_permille)
      : base_(base), gain_permille_(gain_permille) {}

  // As SIGSTOP and SIGCONT: nothing runs meanwhile, and the clock goes on.
  void freeze() { frozen_ = true; }
  void thaw();
  [[nodiscard]] bool frozen() const { return frozen_; }

  [[nodiscard]] TimePoint now() const override;
  [[nodiscard]] WallTime wall_time() const override { return base_.wall_time(); }
  std::uint64_t random() override { return base_.random(); }
  void post(std::function<void()> function) override;
  void resume_soon(std::coroutine_handle<> coroutine) override { post(coroutine); }
  TimerId start_timer(Duration delay, std::function<void()> function) override;
  void cancel_timer(TimerId timer) override;
  std::unique_ptr<Worker> make_worker() override;

 private:
  struct Timer {
    TimerId in_base{};
    std::function<void()> function;
  };

  void take_turn();
  void expire(TimerId timer);

  SimLoop& base_;
  std::int64_t gain_permille_;
  bool frozen_ = false;
  std::deque<std::function<void()>> ready_;
  std::size_t missed_turns_ = 0;
  std::unordered_map<TimerId, Timer> timers_;
  std::uint64_t timers_started_ = 0;
};

}  // namespace covol::test
