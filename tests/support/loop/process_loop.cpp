#include "support/loop/process_loop.h"

#include "support/loop/fiber_worker.h"

namespace covol::test {

void ProcessLoop::thaw() {
  frozen_ = false;
  for (; missed_turns_ > 0; --missed_turns_) base_.post([this] { take_turn(); });
}

TimePoint ProcessLoop::now() const {
  const TimePoint time = base_.now();
  return time + time.time_since_epoch() * gain_permille_ / 1000;
}

void ProcessLoop::post(std::function<void()> function) {
  ready_.push_back(std::move(function));
  base_.post([this] { take_turn(); });
}

void ProcessLoop::take_turn() {
  if (frozen_) {
    ++missed_turns_;
    return;
  }
  const std::function<void()> next = std::move(ready_.front());
  ready_.pop_front();
  next();
}

TimerId ProcessLoop::start_timer(Duration delay, std::function<void()> function) {
  const TimerId id{++timers_started_};
  // Never early, however now() rounds.
  if (gain_permille_ != 0) delay -= delay / (1000 + gain_permille_) * gain_permille_ - Duration(1);
  timers_[id] = {base_.start_timer(delay, [this, id] { expire(id); }), std::move(function)};
  return id;
}

void ProcessLoop::expire(TimerId timer) {
  if (frozen_) {
    post([this, timer] { expire(timer); });
  } else if (const auto due = timers_.extract(timer)) {
    due.mapped().function();
  }
}

void ProcessLoop::cancel_timer(TimerId timer) {
  if (const auto pending = timers_.extract(timer)) base_.cancel_timer(pending.mapped().in_base);
}

std::unique_ptr<Worker> ProcessLoop::make_worker() { return make_fiber_worker(*this); }

}  // namespace covol::test
