#include <unistd.h>

#include "runtime/event_loop.h"
#include "runtime/sync.h"
#include "support/catch.h"
#include "support/loop/sim_loop.h"

namespace covol::test {
namespace {

using namespace std::chrono_literals;

// Runs `body` on the real loop and on the simulated one, which must behave alike.
void on_both_loops(const std::function<Task<>(Loop&, std::string&)>& body,
                   const std::string& expected) {
  std::string real_trace;
  EventLoop real;
  real.run_until_done(body(real, real_trace));
  REQUIRE(real_trace == expected);

  std::string simulated_trace;
  SimLoop simulated;
  simulated.run(body(simulated, simulated_trace));
  REQUIRE(simulated_trace == expected);
}

Task<int> one() { co_return 1; }

Task<> note_after_wait(Loop& loop, std::string& trace, char mark) {
  co_await yield(loop);
  trace += mark;
}

Task<> note_under_lock(Loop& loop, Mutex& mutex, std::string& trace, char mark) {
  const auto lock = co_await mutex.acquire();
  trace += mark;
  co_await note_after_wait(loop, trace, mark);
}

Task<Status> fail_after_wait(Loop& loop, std::string& trace, char mark) {
  co_await note_after_wait(loop, trace, mark);
  co_return Error{Errc::kIo, std::string(1, mark)};
}

}  // namespace

TEST_CASE("what is queued when a loop quits waits, in order, for its next run") {
  EventLoop loop;
  std::string order;
  loop.post([&] {
    loop.post([&] { order += 'b'; });
    loop.post([&] { loop.quit(); });
    loop.quit();
  });
  loop.post([&] { order += 'a'; });
  loop.run();
  CHECK(order.empty());
  loop.run();
  CHECK(order == "ab");
}

TEST_CASE("a long run of tasks that never wait uses no stack") {
  on_both_loops(
      [](Loop&, std::string& trace) -> Task<> {
        int sum = 0;
        for (int i = 0; i < 500'000; ++i) sum += co_await one();
        trace = std::to_string(sum);
      },
      "500000");
}

TEST_CASE("a mutex admits tasks one at a time, in order") {
  on_both_loops(
      [](Loop& loop, std::string& trace) -> Task<> {
        Mutex mutex(loop);
        Gate gate(loop);
        for (const char mark : {'a', 'b', 'c'}) {
          gate.spawn(note_under_lock(loop, mutex, trace, mark));
        }
        co_await gate.drain();
      },
      "aabbcc");
}

TEST_CASE("run_all waits for every task and reports the first failure") {
  on_both_loops(
      [](Loop& loop, std::string& trace) -> Task<> {
        std::vector<Task<Status>> tasks;
        tasks.push_back(fail_after_wait(loop, trace, 'a'));
        tasks.push_back(fail_after_wait(loop, trace, 'b'));
        const Status status = co_await run_all(loop, std::move(tasks));
        trace += status.error().message;
      },
      "aba");
}

TEST_CASE("a wait ends at its value or its limit, and a cancelled timer stays silent") {
  on_both_loops(
      [](Loop& loop, std::string& trace) -> Task<> {
        loop.cancel_timer(loop.start_timer(0ms, [&] { trace += "cancelled"; }));
        const Future<char> future(loop);
        const std::optional<char> early = co_await future.get_within(1ms);
        trace += early.value_or('-');
        loop.start_timer(1ms, [future] { future.set('v'); });
        const std::optional<char> late = co_await future.get_within(1h);
        trace += late.value_or('-');
      },
      "-v");
}

TEST_CASE("a worker's job can block on the loop") {
  on_both_loops(
      [](Loop& loop, std::string& trace) -> Task<> {
        const auto worker = loop.make_worker();
        const std::function<void()> job = [&] {
          trace += '(';
          worker->block_on(note_after_wait(loop, trace, 'a'));
          worker->block_on(note_after_wait(loop, trace, 'b'));
          trace += ')';
        };
        co_await worker->run(job);
        co_await worker->run(job);
      },
      "(ab)(ab)");
}

TEST_CASE("a descriptor with unread bytes is reported again") {
  std::array<int, 2> ends{};
  REQUIRE(pipe(ends.data()) == 0);
  REQUIRE(write(ends[1], "x", 1) == 1);
  EventLoop loop;
  int reports = 0;
  {
    const auto watch = loop.watch(ends[0]);
    for (int i = 0; i < 2; ++i) {
      watch->when_readable([&] {
        ++reports;
        loop.quit();
      });
      loop.run();
    }
    watch->when_readable([&] { ++reports; });
  }
  loop.run_until_done(sleep(loop, 1ms));
  REQUIRE(reports == 2);
  close(ends[0]);
  close(ends[1]);
}

}  // namespace covol::test
