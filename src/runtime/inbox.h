// Work for a loop, from any thread.
#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include "runtime/sync.h"

namespace covol {

// Runs tasks on its loop, starting those from one thread in order. A task does nothing until it is
// awaited, so it may be made on any thread; it must own its arguments, as its caller may stop
// waiting. Drain the inbox before destroying it.
class Inbox {
 public:
  explicit Inbox(Loop& loop) : loop_(loop), gate_(loop) {}

  void submit(Task<> task) {
    loop_.post([this, held = std::make_shared<Task<>>(std::move(task))] {
      gate_.spawn(std::move(*held));
    });
  }

  // Delivers the result on the loop `caller`, which may be the inbox's own.
  template <typename T>
  Future<T> call(Loop& caller, Task<T> task) {
    Future<T> result(caller);
    submit(reply_on(caller, std::move(task), result));
    return result;
  }

  // For a thread that serves no loop. Nothing, if `limit` passes first.
  template <typename T>
  std::optional<T> block_on(Task<T> task, Duration limit) {
    const auto slot = std::make_shared<Slot<T>>();
    submit(fill(std::move(task), slot));
    std::unique_lock lock(slot->mutex);
    slot->filled.wait_for(lock, limit, [&] { return slot->value.has_value(); });
    return std::move(slot->value);
  }

  // From the inbox's loop, but not from one of its tasks. Ends when none of them is running.
  Task<> drain() {
    co_await yield(loop_);
    co_await gate_.drain();
  }

 private:
  template <typename T>
  struct Slot {
    std::mutex mutex;
    std::condition_variable filled;
    std::optional<T> value;
  };

  template <typename T>
  static Task<> reply_on(Loop& caller, Task<T> task, Future<T> result) {
    T value = co_await task;
    caller.post(
        [result, held = std::make_shared<T>(std::move(value))] { result.set(std::move(*held)); });
  }

  template <typename T>
  static Task<> fill(Task<T> task, std::shared_ptr<Slot<T>> slot) {
    T value = co_await task;
    const std::scoped_lock lock(slot->mutex);
    slot->value.emplace(std::move(value));
    slot->filled.notify_one();
  }

  Loop& loop_;
  Gate gate_;
};

// The result, or `late` if it is not there within `limit`.
template <typename R>
Task<R> result_within(Future<R> future, Duration limit, Error late) {
  std::optional<R> result = co_await future.get_within(limit);
  if (!result) co_return late;
  co_return std::move(*result);
}

}  // namespace covol
