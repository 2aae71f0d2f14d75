// Task<T>: a coroutine that starts when it is awaited and runs on its caller's thread.
//
// Arguments passed by reference or span must outlive the await, not merely the call. A started
// task always runs to its end: there is no cancellation, so owners fail their waits and drain their
// Gate. An exception that leaves a task ends the process.
//
// GCC 12 miscompiles several uses of co_await. Name the arguments (lambdas and aggregates above
// all), await in a statement of its own, then test the named result.
#pragma once

#include <coroutine>
#include <exception>
#include <optional>
#include <utility>

#include "base/invariant.h"
#include "runtime/frames.h"

namespace covol {
namespace detail {

struct PromiseBase {
  struct ResumeCaller : std::suspend_always {
    std::coroutine_handle<> caller;
    [[nodiscard]] std::coroutine_handle<> await_suspend(std::coroutine_handle<>) const noexcept {
      return caller;
    }
  };

  static void* operator new(std::size_t bytes) { return allocate_frame(bytes); }
  static void operator delete(void* frame, std::size_t bytes) { free_frame(frame, bytes); }

  std::suspend_always initial_suspend() noexcept { return {}; }
  ResumeCaller final_suspend() noexcept { return {{}, caller}; }
  void unhandled_exception() noexcept { std::terminate(); }

  std::coroutine_handle<> caller = std::noop_coroutine();
};

template <typename T>
struct PromiseOf : PromiseBase {
  void return_value(T result) { value.emplace(std::move(result)); }
  T take() {
    INVARIANT(value.has_value());
    return std::move(*value);
  }
  std::optional<T> value;
};

template <>
struct PromiseOf<void> : PromiseBase {
  void return_void() {}
  void take() {}
};

}  // namespace detail

template <typename T = void>
class [[nodiscard]] Task {
 public:
  struct promise_type : detail::PromiseOf<T> {
    Task get_return_object() {
      return Task(std::coroutine_handle<promise_type>::from_promise(*this));
    }
  };

  Task(Task&& other) noexcept : handle_(std::exchange(other.handle_, {})) {}
  Task& operator=(Task&& other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Task() {
    if (handle_) handle_.destroy();
  }

  // The task runs here, by a plain call. One that finishes without waiting thus never suspends its
  // caller, and a long loop over such tasks uses no stack, with or without tail calls.
  bool await_ready() {
    handle_.resume();
    return handle_.done();
  }
  void await_suspend(std::coroutine_handle<> caller) { handle_.promise().caller = caller; }
  T await_resume() { return handle_.promise().take(); }

 private:
  explicit Task(std::coroutine_handle<promise_type> handle) : handle_(handle) {}

  std::coroutine_handle<promise_type> handle_;
};

}  // namespace covol
