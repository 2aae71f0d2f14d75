// Waiting, between tasks of one loop. None of this is thread-safe. A waiter is always resumed
// through the loop's queue, in the order of waking, and never from within the call that wakes it.
#pragma once

#include <coroutine>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "base/result.h"
#include "runtime/loop.h"
#include "runtime/task.h"

namespace covol {

// Use as `while (!ready) co_await condition.wait();`.
class Condition {
 public:
  class [[nodiscard]] Waiter : public std::suspend_always {
   public:
    Waiter(Condition& condition, std::optional<Duration> limit)
        : condition_(&condition), limit_(limit) {}
    void await_suspend(std::coroutine_handle<> coroutine);

   private:
    friend class Condition;
    Condition* condition_;
    std::optional<Duration> limit_;
    TimerId timer_{};
    std::coroutine_handle<> coroutine_;
  };

  explicit Condition(Loop& loop) : loop_(loop) {}
  Condition(const Condition&) = delete;
  Condition& operator=(const Condition&) = delete;
  ~Condition() { INVARIANT(waiters_.empty()); }

  Waiter wait() { return {*this, std::nullopt}; }
  // Ends at the next notification or after `limit`, whichever is first.
  Waiter wait_for(Duration limit) { return {*this, limit}; }
  void notify_all();

  [[nodiscard]] Loop& loop() const { return loop_; }

 private:
  Loop& loop_;
  std::vector<Waiter*> waiters_;
};

// A flag that is set once. As a stop signal, wait_for() is a sleep that stopping cuts short.
class Event {
 public:
  explicit Event(Loop& loop) : changed_(loop) {}

  void set();
  [[nodiscard]] bool is_set() const { return set_; }
  Task<> wait();
  Task<> wait_for(Duration limit);

 private:
  Condition changed_;
  bool set_ = false;
};

// A value that a callback delivers later. Copies share it, so either side may go away first.
template <typename T>
class Future {
 public:
  explicit Future(Loop& loop) : state_(std::make_shared<State>(loop)) {}

  // Only the first value counts.
  void set(T value) const {
    if (state_->arrived.is_set()) return;
    state_->value.emplace(std::move(value));
    state_->arrived.set();
  }
  // For one waiter, once.
  [[nodiscard]] Task<T> get() const { return take(state_); }
  // Nothing if `limit` passes first.
  [[nodiscard]] Task<std::optional<T>> get_within(Duration limit) const {
    return take_within(state_, limit);
  }

 private:
  struct State {
    explicit State(Loop& loop) : arrived(loop) {}
    Event arrived;
    std::optional<T> value;
  };

  static Task<T> take(std::shared_ptr<State> state) {
    co_await state->arrived.wait();
    INVARIANT(state->value.has_value());
    co_return std::move(*state->value);
  }
  static Task<std::optional<T>> take_within(std::shared_ptr<State> state, Duration limit) {
    co_await state->arrived.wait_for(limit);
    co_return std::move(state->value);
  }

  std::shared_ptr<State> state_;
};

// To be spawned, by a caller that may stop waiting.
template <typename T>
Task<> deliver(Task<T> task, Future<T> result) {
  T value = co_await task;
  result.set(std::move(value));
}

// Admits a bounded number of tasks at a time, first come, first served.
class Semaphore {
 public:
  struct Release {
    void operator()(Semaphore* semaphore) const { semaphore->release(); }
  };
  // Gives its place back when destroyed.
  using Permit = std::unique_ptr<Semaphore, Release>;

  Semaphore(Loop& loop, std::size_t permits) : loop_(loop), free_(permits) {}

  Task<Permit> acquire();

 private:
  void release();

  Loop& loop_;
  std::size_t free_;
  std::deque<std::coroutine_handle<>> waiters_;
};

// A lock that may be held across co_await.
class Mutex : public Semaphore {
 public:
  explicit Mutex(Loop& loop) : Semaphore(loop, 1) {}
};

// Counts an owner's background tasks, so that the owner can wait for them before it is destroyed.
class Gate {
 public:
  explicit Gate(Loop& loop) : changed_(loop) {}
  ~Gate() { INVARIANT(running_ == 0); }

  // Runs `task` at once, up to its first wait. The task must own its arguments.
  void spawn(Task<> task);
  // Ends when no task is running.
  Task<> drain();
  [[nodiscard]] std::size_t running() const { return running_; }

 private:
  struct Detached;
  Detached run(Task<> task);

  Condition changed_;
  std::size_t running_ = 0;
};

// Lets everything that is already queued on the loop run first.
Task<> yield(Loop& loop);
Task<> sleep(Loop& loop, Duration delay);
// Runs the tasks side by side until all have ended. Returns the first failure.
Task<Status> run_all(Loop& loop, std::vector<Task<Status>> tasks);

}  // namespace covol
