#include "cluster/timeline.h"

#include <algorithm>

#include "base/log.h"

namespace covol {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kEventsPerAnswer = 1000;
constexpr Duration kFetchLimit = 1s;
// Between two questions to one node, and two writes of the file: events come in bursts.
constexpr Duration kAskPause = 50ms;
constexpr Duration kSavePause = 500ms;
constexpr Duration kTurnInterval = 1s;

}  // namespace

Timeline::Timeline(Loop& loop, NodeId self, const Registry& registry, const StateFolder& folder,
                   Network& network)
    : loop_(loop),
      self_(self),
      registry_(registry),
      folder_(folder),
      network_(network),
      disk_(loop.make_worker()),
      changed_(loop),
      stopping_(loop),
      tasks_(loop) {
  Result<std::vector<ClusterEvent>> stored = folder.load_events();
  if (stored.ok()) {
    for (ClusterEvent& event : *stored) log_.add(std::move(event));
  } else {
    log::warning("{}; the other nodes' copies take its place", stored.error().message);
  }
  last_ = {self, log_.next_run(self, loop.wall_time()), 0};
}

void Timeline::start() {
  tasks_.spawn(keep_saving());
  tasks_.spawn(ask_in_turn());
}

Task<> Timeline::stop() {
  stopping_.set();
  changed_.notify_all();
  co_await tasks_.drain();
}

void Timeline::record(ClusterEvent event) {
  ++last_.sequence;
  event.id = last_;
  event.reporter = registry_.name_of(self_);
  log_.add(std::move(event));
  note_change();
  ask_everybody_soon();
}

void Timeline::record(const Uuid& volume, WallTime time, const VolumeEvent& event) {
  const VolumeEntry* entry = registry_.volume(volume);
  record({.time = time,
          .kind = event.kind,
          .volume_id = volume,
          .volume = entry != nullptr ? entry->name : volume.to_string(),
          .node = registry_.name_of(event.node),
          .former_owner = registry_.name_of(event.former_owner),
          .reason = event.reason});
}

Task<History> Timeline::history(EventFilter filter) {
  std::vector<std::string> silent;
  Gate questions(loop_);
  for (const NodeEntry& node : registry_.nodes) {
    if (node.id != self_) questions.spawn(fetch_or_list(node, silent));
  }
  co_await questions.drain();
  std::ranges::sort(silent);
  co_return History{log_.select(filter), std::move(silent)};
}

std::vector<ClusterEvent> Timeline::answer(NodeId asker, const EventMarks& theirs) {
  if (log_.is_behind(theirs)) ask_soon(asker);
  return log_.after(theirs, kEventsPerAnswer);
}

void Timeline::ask_soon(NodeId node) {
  if (node == self_ || stopping_.is_set()) return;
  if (asking_.insert_or_assign(node, true).second) tasks_.spawn(keep_asking(node));
}

void Timeline::ask_everybody_soon() {
  for (const NodeEntry& node : registry_.nodes) ask_soon(node.id);
}

Task<> Timeline::keep_asking(NodeId node) {
  while (!stopping_.is_set() && std::exchange(asking_.at(node), false)) {
    const Status fetched = co_await fetch_from(node);
    if (!fetched.ok()) log::debug("copying events: {}", fetched.error().message);
    co_await stopping_.wait_for(kAskPause);
  }
  asking_.erase(node);
}

Task<Status> Timeline::fetch_from(NodeId node) {
  const TimePoint deadline = loop_.now() + kFetchLimit;
  while (true) {
    Result<std::vector<ClusterEvent>> events =
        co_await network_.events(node, log_.marks(), deadline - loop_.now());
    if (!events.ok()) co_return events.error();
    bool news = false;
    for (ClusterEvent& event : *events) news = log_.add(std::move(event)) || news;
    if (news) note_change();
    if (!news || events->size() < kEventsPerAnswer || loop_.now() >= deadline) co_return Status{};
  }
}

Task<> Timeline::fetch_or_list(NodeEntry node, std::vector<std::string>& silent) {
  const Status fetched = co_await fetch_from(node.id);
  if (!fetched.ok()) silent.push_back(node.profile.name);
}

// Makes up for the questions that were lost, and for the time that a node was away.
Task<> Timeline::ask_in_turn() {
  ask_everybody_soon();
  for (std::size_t turn = raw(self_); !stopping_.is_set(); ++turn) {
    co_await stopping_.wait_for(kTurnInterval);
    ask_soon(registry_.nodes[turn % registry_.nodes.size()].id);
  }
}

void Timeline::note_change() {
  unsaved_ = true;
  changed_.notify_all();
}

Task<> Timeline::keep_saving() {
  bool failing = false;
  while (unsaved_ || !stopping_.is_set()) {
    if (!std::exchange(unsaved_, false)) {
      co_await changed_.wait();
      continue;
    }
    Status saved;
    std::function<void()> job = [&, events = log_.all()] { saved = folder_.save_events(events); };
    co_await disk_->run(std::move(job));
    if (!saved.ok() && !failing) log::warning("events are not stored: {}", saved.error().message);
    failing = !saved.ok();
    co_await stopping_.wait_for(kSavePause);
  }
}

}  // namespace covol
