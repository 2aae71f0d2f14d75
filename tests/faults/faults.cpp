#include "faults/faults.h"

#include <algorithm>

namespace covol::test {

using namespace std::chrono_literals;

std::span<const Faults::Kind> Faults::all_kinds() {
  static constexpr std::array kKinds = {
      Kind{"kill", &Faults::kill, {}, 3},
      Kind{"stop", &Faults::stop, 2s},
      Kind{"replace the daemon", &Faults::replace_daemon, 1s, 4},
      Kind{"kill the daemon alone", &Faults::kill_daemon, 500ms, 3},
      Kind{"freeze", &Faults::freeze, 1200ms, 2},
      Kind{"redirect files", &Faults::redirect_files, 4s},
      Kind{"move", &Faults::move, 1s},
      Kind{"break streams", &Faults::break_streams, 1s},
      Kind{"strand frames", &Faults::strand_frames, 1s},
      Kind{"partition", &Faults::partition, 1200ms, 2},
      Kind{"isolate the coordinator", &Faults::isolate_coordinator, {}},
      Kind{"lose one path", &Faults::lose_one_path, 8s},
      Kind{"lose all paths", &Faults::lose_all_paths, 8s},
      Kind{"redirect blocks", &Faults::redirect_blocks, {}, 3},
      Kind{"drop sessions", &Faults::drop_sessions, 1s},
      Kind{"hold commands", &Faults::hold_commands, 1s},
      Kind{"stall registering", &Faults::stall_registering, {}},
      Kind{"slow writes", &Faults::slow_writes, 1s, 2},
      Kind{"vanish while writing", &Faults::vanish_while_writing, {}},
      Kind{"slow resets", &Faults::slow_resets, {}},
      Kind{"stall the array", &Faults::stall_array, 8s, 10},
      Kind{"restart the target", &Faults::restart_target, 8s},
      Kind{"cut the power", &Faults::cut_power, {}, 3},
  };
  return kKinds;
}

Faults::Faults(SimCluster& cluster, Load& load, Witness& witness, bool gentle)
    : cluster_(cluster),
      dice_(cluster.loop()),
      load_(load),
      witness_(witness),
      gentle_(gentle),
      nodes_(cluster.size()),
      healed_(cluster.loop()),
      active_(cluster.loop()) {
  // A few kinds meet each other far more often than all of them would.
  while (kinds_.size() < 2) {
    for (const Kind& kind : all_kinds()) {
      if (gentle ? kind.gentle_limit > 0s : dice_.one_in(kind.rarity)) kinds_.push_back(kind);
    }
  }
  for (std::size_t node = 0; node < cluster.size(); ++node) adopt(node);
  cluster.on_each_heir([this](std::size_t node) {
    adopt(node);
    load_.daemon_replaced();
    if (dice_.one_in(3)) follow_up(node);
  });
  cluster.target().delay_each_write([this](const SimWrite& write) { return delay_of(write); });
  witness.on_each_event([this](const VolumeEvent& event) {
    if (dice_.one_in(5)) follow_up(dice_.one_in(2) ? raw(event.node) : pick_victim());
  });
}

Faults::~Faults() {
  heal();
  cluster_.run(active_.drain());
  witness_.on_each_event({});
  cluster_.on_each_heir({});
  for (std::size_t node = 0; node < cluster_.size(); ++node) {
    if (cluster_.is_running(node)) cluster_.log(node).around_each_change([] {});
  }
  cluster_.target().delay_each_write({});
  for (const Node& node : nodes_) {
    for (SimInitiator* initiator : node.initiators) initiator->before_each_command({});
  }
}

void Faults::heal() { healed_.set(); }

std::size_t Faults::pick_victim() {
  const std::uint64_t roll = dice_.below(10);
  const std::size_t anybody = dice_.below(cluster_.size());
  if (roll < 3) return cluster_.coordinator().value_or(anybody);
  return roll < 5 ? last_victim_ : anybody;
}

std::size_t Faults::other_than(std::size_t node) {
  return (node + 1 + dice_.below(cluster_.size() - 1)) % cluster_.size();
}

void Faults::strike() {
  load_.hurry();
  const std::size_t node = pick_victim();
  load_.drop_in(node, node);
  const Duration delay = dice_.between(0s, dice_.one_in(2) ? 300us : 3ms);
  active_.spawn(strike_after(delay, node, kinds_[dice_.below(kinds_.size())]));
}

void Faults::follow_up(std::size_t node) {
  if (gentle_) return;
  load_.hurry();
  const Duration delay = dice_.between(1us, dice_.one_in(2) ? 2ms : 100ms);
  active_.spawn(strike_after(delay, node, kinds_[dice_.below(kinds_.size())]));
}

void Faults::follow_up_with(std::size_t node, std::initializer_list<Fault> choices) {
  if (gentle_) return;
  const Fault fault = choices.begin()[dice_.below(choices.size())];
  const Kind kind = *std::ranges::find(all_kinds(), fault, &Kind::fault);
  active_.spawn(strike_after(dice_.between(1us, 500us), node, kind));
}

// Forwarded I/O has two nodes and a network to go wrong.
Task<> Faults::harass_redirected(std::size_t node, Duration time) {
  for (const TimePoint end = dice_.now() + time; dice_.now() < end && !healed_.is_set();) {
    co_await last(std::min(dice_.between(500ms, 4s), end - dice_.now()));
    load_.drop_in(node, node);
    load_.hurry();
    if (dice_.one_in(3)) {
      follow_up_with(cluster_.coordinator().value_or(node),
                     {&Faults::drop_sessions, &Faults::hold_commands, &Faults::move,
                      &Faults::freeze, &Faults::kill, &Faults::cut_power});
    } else {
      follow_up_with(node, {&Faults::strand_frames, &Faults::slow_writes, &Faults::slow_writes,
                            &Faults::partition});
    }
  }
}

// As when a guest is started elsewhere, because its host seems dead.
Task<> Faults::want_file_after(Duration delay, std::size_t owner) {
  co_await last(delay);
  load_.drop_in(other_than(owner), owner);
}

Task<> Faults::strike_after(Duration delay, std::size_t node, Kind kind) {
  co_await last(delay);
  if (healed_.is_set() || !cluster_.is_running(node)) co_return;
  // Shorter than a lease, about as long, and long enough for an eviction.
  constexpr std::array<Duration, 4> kBounds = {0s, 500ms, 4s, 10s};
  const std::size_t band = dice_.below(3);
  const Duration time = gentle_ ? dice_.between(0s, kind.gentle_limit)
                                : dice_.between(kBounds[band], kBounds[band + 1]);
  witness_.trace("FAULT {}: node {}, {} ms", kind.name, node, time / 1ms);
  last_victim_ = node;
  if (dice_.one_in(2)) active_.spawn(want_file_after(dice_.between(0s, time / 4), node));
  Task<> fault = (this->*kind.fault)(node, time);
  co_await fault;
  witness_.trace("FAULT over: {}: node {}", kind.name, node);
}

void Faults::adopt(std::size_t node) {
  SimInitiator& initiator = cluster_.initiator(node);
  Node& it = nodes_[node];
  it.initiators.push_back(&initiator);
  it.paths.resize(initiator.path_count());
  for (std::size_t path = 0; path < it.paths.size(); ++path)
    set_trouble(node, path, it.paths[path]);
  initiator.before_each_command([this, node](std::size_t path, const ScsiCommand& command) {
    see_command(node, path, command);
  });
  cluster_.log(node).around_each_change([&it] {
    if (it.at_journal_change) it.at_journal_change();
  });
}

void Faults::restart(std::size_t node) {
  cluster_.start(node);
  adopt(node);
  load_.node_started(node);
}

Task<> Faults::kill(std::size_t node, Duration time) {
  load_.node_ends(node, true);
  if (dice_.one_in(2)) {
    cluster_.kill(node);
  } else {
    cluster_.crash(node);
  }
  co_await last(time);
  restart(node);
}

Task<> Faults::stop(std::size_t node, Duration time) {
  load_.node_ends(node, false);
  cluster_.stop(node);
  while (cluster_.is_stopping(node)) co_await sleep(dice_, 50ms);
  if (gentle_) load_.node_stopped_cleanly(node);
  co_await last(time);
  restart(node);
}

void Faults::part_with(std::size_t node, Parting parting, Duration time) {
  // Mostly too soon for an eviction.
  const Duration downtime = dice_.one_in(4) ? time : time / 16;
  if (!cluster_.is_running(node) || !cluster_.replace(node, parting, downtime)) return;
  witness_.trace("node {}: its daemon is replaced", node);
  witness_.count(parting == Parting::kKill ? "daemon killed alone" : "daemon replaced");
  load_.daemon_replaced();
  // No session is there to notice that.
  if (dice_.one_in(4)) follow_up_with(node, {&Faults::cut_power});
}

Task<> Faults::replace_daemon(std::size_t node, Duration time) {
  part_with(node, Parting::kRestart, time);
  co_return;
}

// Between two instructions, as often as between two waits.
Task<> Faults::kill_daemon(std::size_t node, Duration time) {
  const auto changes_left = std::make_shared<std::int64_t>(dice_.below(2) * dice_.below(20));
  if (*changes_left > 0) {
    nodes_[node].at_journal_change = [=, this] {
      if (--*changes_left == 0) part_with(node, Parting::kKill, time);
    };
    co_await last(20ms);
    nodes_[node].at_journal_change = {};
    if (*changes_left <= 0) co_return;
  }
  part_with(node, Parting::kKill, time);
}

Task<> Faults::freeze(std::size_t node, Duration time) {
  cluster_.set_frozen(node, true);
  co_await last(time);
  if (!cluster_.is_running(node)) co_return;
  cluster_.set_frozen(node, false);
  load_.hurry();
}

Task<> Faults::redirect_files(std::size_t node, Duration time) {
  const bool everywhere = dice_.one_in(2);
  for (const bool redirected : {true, false}) {
    for (std::size_t each = 0; each < cluster_.size(); ++each) {
      if ((everywhere || each == node) && cluster_.is_running(each)) {
        load_.set_redirected(each, redirected);
      }
    }
    if (redirected) co_await harass_redirected(node, time);
  }
}

Task<> Faults::move(std::size_t node, Duration /*time*/) {
  const NodeId successor = node_id(dice_.below(cluster_.size()));
  const Status moved = co_await cluster_.volume(node).move_to(successor);
  if (!moved.ok() && gentle_) witness_.check_error(node, 1, "a move", moved.error());
}

Task<> Faults::break_streams(std::size_t node, Duration /*time*/) {
  cluster_.network().break_streams(node_id(node));
  co_return;
}

Task<> Faults::strand_frames(std::size_t node, Duration time) {
  cluster_.network().strand_frames(node_id(node), std::min<Duration>(time, 2s));
  load_.drop_in(node, node);
  load_.hurry();
  co_await last(time);
}

Task<> Faults::partition(std::size_t node, Duration time) {
  const bool silent = dice_.one_in(2);
  const bool from_everybody = !dice_.one_in(3);
  const std::size_t peer = other_than(node);
  const std::uint64_t ways = dice_.below(4);  // Out, in, or both.
  const auto set = silent ? &SimNetwork::set_silent : &SimNetwork::set_barred;
  witness_.trace("silent {}, from everybody {}, peer {}, ways {}", silent, from_everybody, peer,
                 ways);
  for (const bool parted : {true, false}) {
    for (std::size_t other = 0; other < cluster_.size(); ++other) {
      if (other != peer && !from_everybody) continue;
      if (ways != 1) (cluster_.network().*set)(node_id(node), node_id(other), parted);
      if (ways != 0) (cluster_.network().*set)(node_id(other), node_id(node), parted);
    }
    if (parted) co_await last(time);
  }
}

Task<> Faults::isolate_coordinator(std::size_t node, Duration time) {
  const NodeId victim = node_id(cluster_.coordinator().value_or(node));
  cluster_.network().set_cut(victim, true);
  co_await last(time + 5s);
  cluster_.network().set_cut(victim, false);
}

}  // namespace covol::test
