// The real Loop, on Boost.Asio. One thread calls run(); everything on the loop belongs to it.
#pragma once

#include <functional>
#include <memory>

#include "runtime/loop.h"

namespace covol {

// Tells when a descriptor is ready, level-triggered. It does not own the descriptor, and must be
// destroyed before that is closed. No callback runs once it is destroyed; a callback may destroy
// it.
class FdWatch {
 public:
  virtual ~FdWatch() = default;

  // Each calls `ready` once, also on an error or hang-up. At most one of each may be pending.
  virtual void when_readable(std::function<void()> ready) = 0;
  virtual void when_writable(std::function<void()> ready) = 0;
};

class EventLoop final : public Loop {
 public:
  EventLoop();
  ~EventLoop() override;

  // Serves the loop until quit().
  void run();
  // From any thread.
  void quit();
  // Serves the loop until `task` has ended.
  void run_until_done(Task<> task);

  std::unique_ptr<FdWatch> watch(int fd);
  // From any thread. See Polling; at first it is zero.
  void set_poll_limit(Duration limit);
  // Many commands are under way. See Polling.
  void note_deep_queue();

  [[nodiscard]] TimePoint now() const override;
  [[nodiscard]] WallTime wall_time() const override;
  std::uint64_t random() override;
  void post(std::function<void()> function) override;
  void resume_soon(std::coroutine_handle<> coroutine) override;
  TimerId start_timer(Duration delay, std::function<void()> function) override;
  void cancel_timer(TimerId timer) override;
  std::unique_ptr<Worker> make_worker() override;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace covol
