#include "support/loop/sim_loop.h"

#include "support/loop/fiber_worker.h"

namespace covol::test {

bool SimLoop::run_until(const std::function<bool()>& done, Duration limit) {
  const TimePoint deadline = now_ + limit;
  while (!done()) {
    if (!ready_.empty()) {
      const std::function<void()> next = std::move(ready_.front());
      ready_.pop_front();
      next();
    } else if (!timers_.empty() && timers_.begin()->first.first <= deadline) {
      const auto timer = timers_.extract(timers_.begin());
      deadlines_.erase(timer.key().second);
      now_ = timer.key().first;
      timer.mapped()();
    } else {
      now_ = deadline;
      return done();
    }
  }
  return true;
}

void SimLoop::run_for(Duration time) {
  run_until([] { return false; }, time);
}

void SimLoop::run(Task<> task) {
  Gate gate(*this);
  gate.spawn(std::move(task));
  const bool task_ended = run_until([&] { return gate.running() == 0; });
  INVARIANT(task_ended);
}

WallTime SimLoop::wall_time() const {
  constexpr std::chrono::seconds kStart{1'800'000'000};
  return WallTime(kStart + now_.time_since_epoch());
}

TimerId SimLoop::start_timer(Duration delay, std::function<void()> function) {
  const TimerId id{++timers_started_};
  const TimePoint deadline = now_ + std::max(delay, Duration::zero());
  timers_.emplace(std::pair(deadline, id), std::move(function));
  deadlines_.emplace(id, deadline);
  return id;
}

void SimLoop::cancel_timer(TimerId timer) {
  const auto deadline = deadlines_.extract(timer);
  if (deadline) timers_.erase({deadline.mapped(), timer});
}

std::unique_ptr<Worker> SimLoop::make_worker() { return make_fiber_worker(*this); }

}  // namespace covol::test
