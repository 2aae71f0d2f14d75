#include "cluster/event_log.h"

#include <random>

#include "cluster/state_folder.h"
#include "support/scratch_folder.h"
#include "unit/cluster/samples.h"

namespace covol::test {
namespace {

ClusterEvent event_of(std::uint16_t reporter, std::uint64_t run, std::uint64_t sequence,
                      int second = 0) {
  return {.id = {NodeId{reporter}, run, sequence}, .time = WallTime(std::chrono::seconds(second))};
}

// True if anything was new.
bool fetch(EventLog& to, const EventLog& from, std::size_t limit) {
  bool news = false;
  for (const ClusterEvent& event : from.after(to.marks(), limit)) news = to.add(event) || news;
  return news;
}

TEST_CASE("a busy node crowds out only its own oldest events") {
  EventLog log;
  CHECK(log.add(event_of(0, 1, 1)));
  for (std::uint64_t sequence = 1; sequence <= kEventsKeptPerNode + 5; ++sequence) {
    log.add(event_of(1, 1, sequence));
  }
  const std::vector<ClusterEvent> kept = log.all();
  REQUIRE(kept.size() == kEventsKeptPerNode + 1);
  CHECK(kept[0] == event_of(0, 1, 1));
  CHECK(kept[1] == event_of(1, 1, 6));
  CHECK_FALSE(log.add(event_of(1, 1, 5)));
  CHECK_FALSE(log.add(event_of(1, 1, 6)));
  CHECK_FALSE(log.add(event_of(kMaxNodes, 1, 1)));
}

TEST_CASE("logs that copy from each other in any order end up alike, and then fall silent") {
  std::mt19937 random(GENERATE(1, 2, 3));
  std::array<EventLog, 3> logs;
  std::array<EventId, 3> last{};
  for (int step = 0; step < 9000; ++step) {
    const auto node = static_cast<std::uint16_t>(random() % logs.size());
    if (random() % 300 == 0) {  // A restart, which at first may have lost the file.
      if (step < 4500 && random() % 2 == 0) logs[node] = {};
      last[node] = {NodeId{node}, logs[node].next_run(NodeId{node}, WallTime(Duration(step))), 0};
    }
    REQUIRE(logs[node].add(event_of(node, last[node].run, ++last[node].sequence)));
    if (random() % 20 == 0) fetch(logs[node], logs[random() % logs.size()], 1 + random() % 200);
  }
  for (int round = 0; round < 10; ++round) {
    for (EventLog& to : logs) {
      for (const EventLog& from : logs) fetch(to, from, kEventsKeptPerNode);
    }
  }
  for (const EventLog& log : logs) {
    CHECK(log.all().size() == logs.size() * kEventsKeptPerNode);
    CHECK((log.all() == logs[0].all()));
    CHECK_FALSE(log.is_behind(logs[0].marks()));
    CHECK(log.after(logs[0].marks(), 1).empty());
  }
  logs[0].add(event_of(0, last[0].run, last[0].sequence + 1));
  CHECK(logs[1].is_behind(logs[0].marks()));
}

TEST_CASE("a new run follows the known ones even if the clock has gone back") {
  EventLog log;
  log.add(event_of(0, 500, 1));
  CHECK(log.next_run(NodeId{0}, WallTime(Duration(7))) == 501);
  CHECK(log.next_run(NodeId{1}, WallTime(Duration(7))) == 7);
}

TEST_CASE("a selection is the newest events that match, in order of time") {
  const Uuid volume = random_uuid();
  EventLog log;
  for (const int second : {4, 1, 3, 2}) {
    ClusterEvent event = event_of(static_cast<std::uint16_t>(10 - second), 1, 1, second);
    if (second != 3) event.volume_id = volume;
    (second == 1 ? event.former_owner : event.node) = second <= 2 ? "a" : "b";
    event.reason = std::to_string(second);
    log.add(event);
  }
  const auto story = [&](const EventFilter& filter) {
    const EventSelection selection = log.select(filter);
    std::string text = fmt::format("{} omitted: ", selection.omitted);
    for (const ClusterEvent& event : selection.events) text += event.reason;
    return text;
  };
  CHECK(story({.limit = 9}) == "0 omitted: 1234");
  CHECK(story({.volume = volume, .limit = 2}) == "1 omitted: 24");
  CHECK(story({.node = "a", .limit = 9}) == "0 omitted: 12");
}

TEST_CASE("stored events come back whole, and a damaged file is an error that names it") {
  const ScratchFolder scratch;
  const StateFolder folder = value_of(StateFolder::open(scratch.path()));
  CHECK(value_of(folder.load_events()).empty());

  ClusterEvent event = event_of(1, 2, 3, 4);
  event.kind = AdminAction::kMove;
  event.reason = "100% {sure}\n\xff";
  REQUIRE_OK(folder.save_events({event}));
  CHECK(value_of(folder.load_events()) == std::vector{event});

  std::filesystem::resize_file(scratch.path() / "events", 30);
  CHECK(contains(outcome(folder.load_events()), "events: it is damaged"));
}

}  // namespace
}  // namespace covol::test
