#include "rpc/preference.h"

#include "support/catch.h"

namespace covol::rpc {
namespace {

using namespace std::chrono_literals;
using Grade = Health::Grade;
using Order = std::vector<std::size_t>;

struct Watched {
  // Answers promptly until the probation ends, and says how long that took.
  Duration serve_probation() {
    const TimePoint start = now;
    while (!health.answer(now)) now += kPulseInterval;
    return now - start;
  }
  void lose_and_connect(bool with_node = false) {
    health.lose(now);
    health.connect(now, with_node);
  }

  Health health;
  TimePoint now;
};

TEST_CASE("the best tier that works comes first, and turns go round its equals") {
  std::vector<Standing> lines{{Grade::kTrusted, 0}, {Grade::kTrusted, 0}, {Grade::kTrusted, 1}};
  CHECK(rank(lines, 0) == Order{0, 1, 2});
  CHECK(rank(lines, 1) == Order{1, 0, 2});
  CHECK(rank(lines, 2) == Order{0, 1, 2});
  lines[0].grade = Grade::kLate;
  CHECK(rank(lines, 0) == Order{1, 2, 0});
  lines[1].grade = Grade::kOnProbation;
  CHECK(rank(lines, 1) == Order{2, 1, 0});
  lines[2].grade = Grade::kDown;
  CHECK(rank(lines, 1) == Order{1, 0});
  CHECK(rank({}, 1).empty());
}

TEST_CASE_METHOD(Watched, "a network is given up only after unbroken silence") {
  health.connect(now, true);
  for (int lapse = 0; lapse < 3; ++lapse) {
    for (int i = 1; i < kSilentIntervals; ++i) CHECK_FALSE(health.miss());
    CHECK((health.grade() == Grade::kLate && health.lasting_grade() == Grade::kTrusted));
    health.answer(now);
    CHECK(health.grade() == Grade::kTrusted);
  }
  for (int i = 1; i < kSilentIntervals; ++i) health.miss();
  CHECK(health.miss());
}

TEST_CASE_METHOD(Watched, "a lapse starts the probation again, and its end is told once") {
  health.connect(now, false);
  now += kShortestProbation - 1s;
  health.miss();
  health.miss();
  CHECK_FALSE(health.answer(now));
  CHECK(health.grade() == Grade::kOnProbation);
  CHECK(serve_probation() == kShortestProbation);
  CHECK(health.grade() == Grade::kTrusted);
  CHECK_FALSE(health.answer(now + 1h));
}

TEST_CASE_METHOD(Watched, "a busy node's late answers do not keep streams away for good") {
  const bool trusted = GENERATE(true, false);
  health.connect(now, trusted);
  if (trusted) serve_probation();
  for (Duration busy{}; busy < kShortestProbation; busy += 1s) {
    health.miss();
    if (trusted) health.miss();
    CHECK_FALSE(health.answer(now));
    now += 1s;
  }
  CHECK(health.answer(now));
}

TEST_CASE_METHOD(Watched, "a network that keeps failing waits longer each time, until it lasts") {
  health.connect(now, true);
  for (const Duration expected : {5s, 10s, 20s, 40s, 60s, 60s}) {
    lose_and_connect();
    CHECK(serve_probation() == expected);
  }
  SECTION("it lasts") {
    now += kLongestProbation;
    lose_and_connect();
  }
  SECTION("the node restarts") { lose_and_connect(true); }
  CHECK(serve_probation() == kShortestProbation);
}

}  // namespace
}  // namespace covol::rpc
