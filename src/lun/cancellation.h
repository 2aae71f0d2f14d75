// Cuts logins short. Copies share their state. Use it from one loop only.
#pragma once

#include <functional>
#include <memory>
#include <utility>
#include <vector>

namespace covol {

class Cancellation {
 public:
  void cancel() const {
    state_->cancelled = true;
    for (const std::function<void()>& action : std::exchange(state_->actions, {})) action();
  }
  [[nodiscard]] bool cancelled() const { return state_->cancelled; }

  // At once, if it is cancelled already. The action is kept for as long as any copy lives.
  void on_cancel(std::function<void()> action) const {
    state_->actions.push_back(std::move(action));
    if (cancelled()) cancel();
  }

 private:
  struct State {
    bool cancelled = false;
    std::vector<std::function<void()>> actions;
  };

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

}  // namespace covol
