// Bounds the reads and writes that are at the target, by number and by size. First come, first
// served. It allocates nothing while there is room.
#pragma once

#include <algorithm>
#include <coroutine>
#include <deque>

#include "runtime/loop.h"

namespace covol {

class Window {
 public:
  // Construct it, await it, and keep it while the command is in flight.
  class Slot {
   public:
    Slot(Window& window, std::size_t bytes)
        : window_(window), weight_(std::min(kCapacity, 1 + bytes / kBytesPerUnit)) {}
    Slot(const Slot&) = delete;
    Slot& operator=(const Slot&) = delete;
    ~Slot() {
      if (admitted_) window_.release(weight_);
    }

    bool await_ready() { return window_.waiting_.empty() && window_.admit(*this); }
    void await_suspend(std::coroutine_handle<> coroutine) {
      coroutine_ = coroutine;
      window_.waiting_.push_back(this);
    }
    void await_resume() const {}

   private:
    friend class Window;
    Window& window_;
    std::size_t weight_;
    bool admitted_ = false;
    std::coroutine_handle<> coroutine_;
  };

  explicit Window(Loop& loop) : loop_(loop) {}

 private:
  // Half of tgt's queue, which leaves room for urgent commands; about 16 MiB of large ones.
  static constexpr std::size_t kCapacity = 64;
  static constexpr std::size_t kBytesPerUnit = 256 * kKiB;

  bool admit(Slot& slot) {
    slot.admitted_ = slot.weight_ <= free_;
    if (slot.admitted_) free_ -= slot.weight_;
    return slot.admitted_;
  }
  void release(std::size_t weight) {
    free_ += weight;
    while (!waiting_.empty() && admit(*waiting_.front())) {
      loop_.resume_soon(waiting_.front()->coroutine_);
      waiting_.pop_front();
    }
  }

  Loop& loop_;
  std::size_t free_ = kCapacity;
  std::deque<Slot*> waiting_;
};

}  // namespace covol
