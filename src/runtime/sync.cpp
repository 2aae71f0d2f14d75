#include "runtime/sync.h"

namespace covol {
namespace {

// Suspends, and hands the coroutine to `park`.
template <typename Park>
struct Parking : std::suspend_always {
  explicit Parking(Park function) : park(function) {}
  void await_suspend(std::coroutine_handle<> coroutine) { park(coroutine); }
  Park park;
};

Task<> keep_first_failure(Task<Status> task, Status& outcome) {
  Status status = co_await task;
  if (outcome.ok()) outcome = std::move(status);
}

}  // namespace

void Condition::Waiter::await_suspend(std::coroutine_handle<> coroutine) {
  coroutine_ = coroutine;
  condition_->waiters_.push_back(this);
  if (!limit_) return;
  timer_ = condition_->loop_.start_timer(*limit_, [this] {
    std::erase(condition_->waiters_, this);
    condition_->loop_.resume_soon(coroutine_);
  });
}

void Condition::notify_all() {
  for (const Waiter* waiter : waiters_) {
    if (waiter->limit_) loop_.cancel_timer(waiter->timer_);
    loop_.resume_soon(waiter->coroutine_);
  }
  waiters_.clear();
}

void Event::set() {
  set_ = true;
  changed_.notify_all();
}

Task<> Event::wait() {
  if (!set_) co_await changed_.wait();
}

Task<> Event::wait_for(Duration limit) {
  if (!set_) co_await changed_.wait_for(limit);
}

Task<Semaphore::Permit> Semaphore::acquire() {
  if (free_ > 0) {
    --free_;
  } else {
    Parking in_line([this](std::coroutine_handle<> self) { waiters_.push_back(self); });
    co_await in_line;
  }
  co_return Permit(this);
}

void Semaphore::release() {
  if (waiters_.empty()) {
    ++free_;
    return;
  }
  loop_.resume_soon(waiters_.front());
  waiters_.pop_front();
}

struct Gate::Detached {
  struct promise_type {
    Detached get_return_object() { return {}; }
    std::suspend_never initial_suspend() noexcept { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::terminate(); }
  };
};

Gate::Detached Gate::run(Task<> task) {
  ++running_;
  co_await task;
  if (--running_ == 0) changed_.notify_all();
}

void Gate::spawn(Task<> task) { run(std::move(task)); }

Task<> Gate::drain() {
  while (running_ > 0) co_await changed_.wait();
}

Task<> yield(Loop& loop) {
  Parking at_the_back([&loop](std::coroutine_handle<> self) { loop.resume_soon(self); });
  co_await at_the_back;
}

Task<> sleep(Loop& loop, Duration delay) {
  Condition never(loop);
  co_await never.wait_for(delay);
}

Task<Status> run_all(Loop& loop, std::vector<Task<Status>> tasks) {
  Status outcome;
  if (tasks.size() == 1) {
    Task<Status> only = std::move(tasks.front());
    outcome = co_await only;
    co_return outcome;
  }
  Gate gate(loop);
  for (Task<Status>& task : tasks) gate.spawn(keep_first_failure(std::move(task), outcome));
  co_await gate.drain();
  co_return outcome;
}

}  // namespace covol
