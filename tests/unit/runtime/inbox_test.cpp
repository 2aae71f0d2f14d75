#include "runtime/loop_thread.h"
#include "support/catch.h"

namespace covol::test {
namespace {

using namespace std::chrono_literals;
using ThreadId = std::thread::id;

Task<ThreadId> thread_id() { co_return std::this_thread::get_id(); }

Task<std::pair<ThreadId, ThreadId>> ask(LoopThread& here, LoopThread& there) {
  const Future<ThreadId> answer = there.inbox().call(here.loop(), thread_id());
  const ThreadId theirs = co_await answer.get();
  co_return std::pair(std::this_thread::get_id(), theirs);
}

TEST_CASE("a task runs on the other loop, and its caller goes on at home") {
  LoopThread here;
  LoopThread there;
  const auto [after, during] = here.inbox().block_on(ask(here, there), 1min).value();
  CHECK(after == here.inbox().block_on(thread_id(), 1min));
  CHECK(during == there.inbox().block_on(thread_id(), 1min));
}

Task<bool> wait_and_note(Event& release, bool& ended) {
  co_await release.wait();
  ended = true;
  co_return true;
}

TEST_CASE("a task whose caller has given up still runs to its end before the thread is joined") {
  LoopThread thread;
  Event release(thread.loop());
  bool ended = false;
  CHECK_FALSE(thread.inbox().block_on(wait_and_note(release, ended), 1ms));
  thread.loop().post([&] { thread.loop().start_timer(20ms, [&] { release.set(); }); });
  thread.join();
  CHECK(ended);
}

}  // namespace
}  // namespace covol::test
