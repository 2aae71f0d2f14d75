#include "runtime/turns.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "platform/clock.h"

namespace covol {
namespace {

constexpr Duration kSlice = std::chrono::microseconds(50);

}  // namespace

void Turns::add(Function function) {
  queued_.push_back(std::move(function));
  schedule();
}

// All of it is under the lock, as the function may let the loop's owner destroy it.
void Turns::mail(Function function) {
  const std::scoped_lock lock(mail_mutex_);
  mail_.push_back(std::move(function));
  if (!has_mail_.exchange(true)) post_([this] { schedule(); });
}

void Turns::note_work(TimePoint began) {
  const TimePoint now = boot_clock_now();
  polling_.note_work(began, now);
  if (polling_.is_due(now)) schedule();
}

void Turns::schedule() {
  if (!std::exchange(scheduled_, true)) post_([this] { take(); });
}

void Turns::take() {
  const TimePoint began = boot_clock_now();
  TimePoint now = began;
  if (has_work()) {
    while (has_work() && !halted_ && now - began < kSlice) {
      run_queued();
      now = boot_clock_now();
    }
    polling_.note_work(began, now);
  } else if (polling_.is_due(now)) {
    std::this_thread::yield();
    now = boot_clock_now();
    polling_.note_yield(began, now);
  }
  scheduled_ = false;
  if (has_work() || polling_.is_due(now)) schedule();
}

// The mail goes first, so that a task that yields lets all run that was posted before.
void Turns::run_queued() {
  if (running_.empty()) {
    std::swap(queued_, running_);
    std::ranges::reverse(running_);
    if (has_mail_) {
      const std::scoped_lock lock(mail_mutex_);
      std::move(mail_.rbegin(), mail_.rend(), std::back_inserter(running_));
      mail_.clear();
      has_mail_ = false;
    }
  }
  while (!running_.empty() && !halted_) {
    const Function function = std::move(running_.back());
    running_.pop_back();
    function();
  }
}

}  // namespace covol
