#include "support/loop/fiber_worker.h"

#include <boost/context/fiber.hpp>

#include "runtime/sync.h"

// Present only when the program is linked with AddressSanitizer.
extern "C" {
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
[[gnu::weak]] void __sanitizer_start_switch_fiber(void** save, const void* bottom, size_t size);
[[gnu::weak]] void __sanitizer_finish_switch_fiber(void* save, const void** bottom, size_t* size);
[[gnu::weak]] void __asan_unpoison_memory_region(const volatile void* address, size_t size);
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
}

namespace covol::test {
namespace {

namespace context = boost::context;

struct Stack {
  const void* bottom = nullptr;
  std::size_t size = 0;
};

// Switches to `other` and back, telling AddressSanitizer about both moves.
void switch_to(context::fiber& other, Stack& its_stack) {
  void* saved = nullptr;
  const bool sanitized = __sanitizer_start_switch_fiber != nullptr;
  if (sanitized) __sanitizer_start_switch_fiber(&saved, its_stack.bottom, its_stack.size);
  other = std::move(other).resume();
  if (sanitized) __sanitizer_finish_switch_fiber(saved, &its_stack.bottom, &its_stack.size);
}

// Lends Boost.Context a stack that the worker owns.
struct LentStack {
  void deallocate(context::stack_context&) {}
};

class FiberWorker final : public Worker {
 public:
  explicit FiberWorker(Loop& loop) : loop_(loop), turn_(loop) {
    context::stack_context stack;
    stack.size = kStackBytes;
    stack.sp = memory_.get() + kStackBytes;
    fiber_ = context::fiber(std::allocator_arg, context::preallocated(stack.sp, stack.size, stack),
                            LentStack{}, [this](context::fiber&& caller) {
                              caller_ = std::move(caller);
                              serve();
                              return std::move(caller_);
                            });
  }

  ~FiberWorker() override {
    switch_to(fiber_, fiber_stack_);  // With no job, it ends.
    if (__asan_unpoison_memory_region != nullptr) {
      __asan_unpoison_memory_region(memory_.get(), kStackBytes);
    }
  }

  Task<> run(std::function<void()> job) override {
    const auto turn = co_await turn_.acquire();
    // As with a thread, other things happen before the job does.
    co_await sleep(loop_, std::chrono::microseconds(1 + loop_.random() % 100));
    job_ = &job;
    switch_to(fiber_, fiber_stack_);
    while (job_ != nullptr) {
      {
        Task<> blocking = std::move(*blocking_);
        co_await blocking;
      }
      switch_to(fiber_, fiber_stack_);
    }
  }

  void block_on(Task<> task) override {
    blocking_ = &task;
    switch_to(caller_, caller_stack_);
  }

 private:
  static constexpr std::size_t kStackBytes = 512 * kKiB;

  // Not instrumented, because its frame outlives the sanitizer's record of the fiber.
  [[gnu::no_sanitize_address]] void serve() {
    const bool sanitized = __sanitizer_start_switch_fiber != nullptr;
    if (sanitized) {
      __sanitizer_finish_switch_fiber(nullptr, &caller_stack_.bottom, &caller_stack_.size);
    }
    while (job_ != nullptr) {
      (*job_)();
      job_ = nullptr;
      switch_to(caller_, caller_stack_);
    }
    if (sanitized)
      __sanitizer_start_switch_fiber(nullptr, caller_stack_.bottom, caller_stack_.size);
  }

  Loop& loop_;
  Mutex turn_;
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): a vector would touch every page.
  std::unique_ptr<char[]> memory_ = std::make_unique_for_overwrite<char[]>(kStackBytes);
  Stack fiber_stack_{memory_.get(), kStackBytes};
  Stack caller_stack_;
  context::fiber fiber_;
  context::fiber caller_;
  const std::function<void()>* job_ = nullptr;
  Task<>* blocking_ = nullptr;
};

}  // namespace

std::unique_ptr<Worker> make_fiber_worker(Loop& loop) {
  return std::make_unique<FiberWorker>(loop);
}

}  // namespace covol::test
