// What the core may ask of its surroundings: time, randomness and turns to run. EventLoop is the
// real one; the simulator supplies its own, which makes a whole cluster repeatable from a seed.
#pragma once

#include <coroutine>
#include <cstdint>
#include <functional>
#include <memory>

#include "base/types.h"
#include "runtime/task.h"

namespace covol {

// Runs code that blocks, away from the loop: on a thread, or on a fiber in the simulator.
class Worker {
 public:
  virtual ~Worker() = default;

  // From the loop. Jobs run one at a time, in order. Destroy the worker only when all have ended.
  virtual Task<> run(std::function<void()> job) = 0;
  // From within a job: runs `task` on the loop and blocks until it ends.
  virtual void block_on(Task<> task) = 0;
};

enum class TimerId : std::uint64_t {};

// Call every method but post() from the loop's own thread.
class Loop {
 public:
  virtual ~Loop() = default;

  [[nodiscard]] virtual TimePoint now() const = 0;
  [[nodiscard]] virtual WallTime wall_time() const = 0;
  // Not for secrets.
  virtual std::uint64_t random() = 0;

  // From any thread. Calls from one thread run in order.
  virtual void post(std::function<void()> function) = 0;
  // Resumes `coroutine` after those that are already queued.
  virtual void resume_soon(std::coroutine_handle<> coroutine) = 0;

  virtual TimerId start_timer(Duration delay, std::function<void()> function) = 0;
  // The function will not be called. Does nothing if it has been.
  virtual void cancel_timer(TimerId timer) = 0;

  virtual std::unique_ptr<Worker> make_worker() = 0;
};

}  // namespace covol
