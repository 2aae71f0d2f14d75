// The queue of an EventLoop. Asio would ask the kernel for events between any two handlers of which
// one has posted the other, so what is queued runs from one handler, for a slice of time.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <vector>

#include "runtime/polling.h"

namespace covol {

class Turns {
 public:
  using Function = std::function<void()>;

  // `post` is called from any thread. The loop looks for events before it runs that function.
  explicit Turns(std::function<void(Function)> post) : post_(std::move(post)) {}

  // From the loop, while it runs.
  void add(Function function);
  // From anywhere else.
  void mail(Function function);
  // For work that the loop has done by itself, until now.
  void note_work(TimePoint began);
  // From any thread. While it is set, what is queued stays so.
  void set_halted(bool halted) { halted_ = halted; }
  Polling& polling() { return polling_; }

 private:
  [[nodiscard]] bool has_work() const { return !running_.empty() || !queued_.empty() || has_mail_; }
  void schedule();
  void take();
  void run_queued();

  const std::function<void(Function)> post_;
  std::vector<Function> queued_;
  std::vector<Function> running_;  // Last first.
  std::atomic<bool> halted_ = false;
  bool scheduled_ = false;
  Polling polling_;

  std::mutex mail_mutex_;
  std::vector<Function> mail_;
  std::atomic<bool> has_mail_ = false;
};

}  // namespace covol
