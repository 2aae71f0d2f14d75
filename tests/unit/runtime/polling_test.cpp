#include "runtime/polling.h"

#include "support/catch.h"

namespace covol::test {
namespace {

using namespace std::chrono_literals;

struct Poller {
  Poller() { polling.set_limit(200us); }

  // Whether it polls after many rounds of these waits.
  bool polls_after(const std::vector<Duration>& waits) {
    for (int round = 0; round < 100; ++round) {
      for (const Duration wait : waits) {
        now += wait;
        polling.note_work(now, now + 10us);
        now += 10us;
      }
    }
    return polling.is_due(now);
  }

  Polling polling;
  TimePoint now{1h};
};

TEST_CASE_METHOD(Poller, "a loop polls while work comes quickly, and no longer than its limit") {
  REQUIRE(polls_after({100us, 30us}));
  CHECK(polling.is_due(now + 199us));
  CHECK_FALSE(polling.is_due(now + 200us));
  polling.note_deep_queue();
  CHECK_FALSE(polling.is_due(now));
  polling.set_limit({});
  CHECK_FALSE(polls_after({100us}));
}

TEST_CASE_METHOD(Poller, "a loop does not poll for a slow array, however quick its client is") {
  REQUIRE(polls_after({100us}));
  CHECK_FALSE(polls_after({500us, 30us, 1us, 1us, 1us}));
}

TEST_CASE_METHOD(Poller, "a loop does not poll for its heartbeats") {
  std::vector<Duration> beats(25, 100us);
  beats.front() = 250ms;
  CHECK_FALSE(polls_after(beats));
}

TEST_CASE_METHOD(Poller, "a loop leaves off polling for a while when others want its core") {
  polling.note_yield(now - 100us, now);
  REQUIRE(polls_after({100us}));
  polling.note_yield(now - 3ms, now);
  CHECK_FALSE(polls_after({100us}));
  now += 60ms;
  CHECK(polls_after({100us}));
}

}  // namespace
}  // namespace covol::test
