// A Loop on simulated time. It runs what is ready, then jumps to the next timer. Everything that
// happens on it follows from the seed.
#pragma once

#include <deque>
#include <map>
#include <random>

#include "runtime/loop.h"
#include "runtime/sync.h"

namespace covol::test {

class SimLoop final : public Loop {
 public:
  explicit SimLoop(std::uint64_t seed = 1) : generator_(seed) {}

  // Runs until `done` holds or `limit` of simulated time has passed, and says which.
  bool run_until(const std::function<bool()>& done, Duration limit = std::chrono::minutes(10));
  void run_for(Duration time);

  // Runs `task` to its end. One that hangs aborts the program, as it cannot be cancelled.
  void run(Task<> task);
  template <typename T>
  T run(Task<T> task) {
    std::optional<T> result;
    run(store(std::move(task), result));
    INVARIANT(result.has_value());
    return std::move(*result);
  }

  // From 0 to `bound` - 1.
  std::uint64_t below(std::uint64_t bound) { return random() % bound; }
  bool one_in(std::uint64_t odds) { return below(odds) == 0; }
  Duration between(Duration least, Duration most) {
    return least + Duration(below((most - least).count() + 1));
  }

  [[nodiscard]] TimePoint now() const override { return now_; }
  [[nodiscard]] WallTime wall_time() const override;
  std::uint64_t random() override { return generator_(); }
  void post(std::function<void()> function) override { ready_.push_back(std::move(function)); }
  void resume_soon(std::coroutine_handle<> coroutine) override { post(coroutine); }
  TimerId start_timer(Duration delay, std::function<void()> function) override;
  void cancel_timer(TimerId timer) override;
  std::unique_ptr<Worker> make_worker() override;

 private:
  template <typename T>
  static Task<> store(Task<T> task, std::optional<T>& result) {
    T value = co_await task;
    result.emplace(std::move(value));
  }

  std::mt19937_64 generator_;
  TimePoint now_{std::chrono::hours(1)};
  std::deque<std::function<void()>> ready_;
  std::map<std::pair<TimePoint, TimerId>, std::function<void()>> timers_;
  std::map<TimerId, TimePoint> deadlines_;
  std::uint64_t timers_started_ = 0;
};

}  // namespace covol::test
