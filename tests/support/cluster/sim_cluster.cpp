#include "support/cluster/sim_cluster.h"

#include <sqlite3.h>

#include <algorithm>

namespace covol::test {

using namespace std::chrono_literals;

ClusterShape ClusterShape::random(std::uint64_t seed) {
  SimLoop dice(~seed);
  ClusterShape shape{.nodes = 2 + dice.below(3), .paths = 1 + dice.below(2)};
  shape.target.sector_bytes = dice.one_in(2) ? 512 : 4096;
  shape.target.volatile_cache = !dice.one_in(3);
  shape.target.max_transfer_bytes = dice.one_in(3) ? 64 * kKiB : 0;
  shape.target.max_unmap_bytes = dice.one_in(2) ? 64 * kKiB : 0;
  shape.cache_bytes = dice.one_in(2) ? (1 + dice.below(64)) * kBlockBytes : 0;
  return shape;
}

SimCluster::SimCluster(std::uint64_t seed, ClusterShape shape)
    : shape_(std::move(shape)),
      loop_(seed),
      target_(loop_, shape_.target),
      network_(loop_),
      nodes_(shape_.nodes),
      exits_(loop_) {
  // SQLite salts its log with random numbers. Zero would mean "unseeded".
  sqlite3_test_control(SQLITE_TESTCTRL_PRNG_SEED, static_cast<int>(seed % 1000000) + 1, nullptr);
}

SimCluster::~SimCluster() {
  target_.before_each_write({});
  event_hook_ = {};
  heir_hook_ = {};
  kill_all();
  await_exits();
}

FormatRequest SimCluster::format_request() {
  return {kCluster, kVolume, "Volume1", SimTargetOptions{}.id, NodeId{0}};
}

Status SimCluster::format(FormatRequest request) {
  const auto initiator = target_.connect("node" + std::to_string(raw(request.self)), shape_.paths);
  return run(format_lun(loop_, *initiator, std::move(request)));
}

void SimCluster::boot() {
  INVARIANT(format().ok());
  constexpr DiskOffset kFirstFree{48 * kMiB};
  target_.poke(kFirstFree, Bytes(2 * kMiB, std::byte{0xee}));
  start_all();
}

void SimCluster::start(std::size_t node) {
  INVARIANT(!is_running(node));
  Process& process = launch(node, nullptr);
  if (!shape_.lasting) return;
  process.client = std::make_shared<LastingClient>(*process.loop, process.volume->client());
}

SimCluster::Process& SimCluster::launch(std::size_t node, const Process* predecessor) {
  Process& process = processes_.emplace_back();
  if (predecessor != nullptr) {
    process.redirection = predecessor->redirection;
    process.loop = predecessor->loop;
    process.client = predecessor->client;
    process.log = std::make_unique<SimLog>(predecessor->log->contents());
  } else {
    const std::uint64_t gain_permille = shape_.clocks_drift ? 50 * loop_.below(3) : 0;
    process.loop = std::make_shared<ProcessLoop>(loop_, gain_permille);
    if (shape_.lasting) process.log = std::make_unique<SimLog>();
  }
  process.initiator = target_.connect("node" + std::to_string(node), shape_.paths, *process.loop);
  network_.set_down(node_id(node), false);
  process.port = network_.make_port(node_id(node), *process.loop);
  VolumeConfig config{cluster_, volume_, "node" + std::to_string(node), shape_.target.id,
                      node_id(node)};
  config.barrier_wait = shape_.barrier_wait;
  config.redirection = process.redirection;
  config.cache_bytes = shape_.cache_bytes;
  config.unmaps = shape_.target.max_unmap_bytes > 0;
  config.record = [this, &process](VolumeEvent event) {
    if (process.killed) return;
    if (event_hook_) event_hook_(event);
    events_.push_back(std::move(event));
  };
  process.volume =
      Volume::start(*process.loop, config, *process.initiator, *process.port, process.log.get());
  process.port->plug(*process.volume);
  nodes_[node] = &process;
  return process;
}

void SimCluster::start_all() {
  await_exits();
  const std::size_t first = loop_.below(size());
  for (std::size_t i = 0; i < size(); ++i) {
    const std::size_t node = (first + i) % size();
    if (!is_running(node)) start(node);
    loop_.run_for(loop_.between(0ms, 20ms));
  }
  INVARIANT(await_health());
}

Task<> SimCluster::end(std::size_t node, Duration patience) {
  set_frozen(node, false);
  Process& process = *std::exchange(nodes_[node], nullptr);
  if (process.client) process.client->give_up();
  const bool lingers = !process.killed && !process.stopped;
  if (lingers) stopping_.insert(node);
  if (process.stopped) cut_off(process);
  co_await yield(loop_);
  co_await run_down(process, patience);
  if (lingers) stopping_.erase(node);
}

Task<> SimCluster::run_down(Process& process, Duration patience) {
  if (std::exchange(process.stopped, true)) co_return;
  co_await process.volume->stop(patience);
  process.port->unplug();
}

void SimCluster::cut_off(Process& process) {
  process.killed = true;
  if (process.log) process.log->close();
  process.initiator->sever();
  process.port->unplug();
}

bool SimCluster::replace(std::size_t node, Parting parting, Duration downtime) {
  Process& process = *nodes_[node];
  if (process.client->has_commands() || std::exchange(process.replaced, true)) return false;
  if (parting == Parting::kKill) {
    process.client->lose_process();
    cut_off(process);
  }
  exits_.spawn(succeed(node, process, downtime));
  return true;
}

Task<> SimCluster::succeed(std::size_t node, Process& process, Duration downtime) {
  co_await yield(loop_);
  if (nodes_[node] == &process) set_frozen(node, false);
  if (!process.killed && loop_.one_in(2))
    std::ignore = co_await process.volume->prepare_to_freeze(1s);
  while (!process.killed && process.client->has_commands()) co_await sleep(loop_, 10ms);
  if (nodes_[node] != &process) co_return;
  process.volume->freeze();
  if (process.killed) {
    exits_.spawn(run_down(process, 0s));
  } else {
    process.client->lose_process();
    co_await run_down(process, 0s);
    cut_off(process);
  }
  co_await sleep(loop_, downtime);
  if (nodes_[node] != &process) co_return;
  Process& heir = launch(node, &process);
  if (heir_hook_) heir_hook_(node);
  for (bool attached = false; !attached && !heir.killed && !heir.stopped;) {
    attached = co_await heir.volume->await_attachment(100ms);
  }
  if (!heir.killed && !heir.stopped) heir.client->go_on_with(heir.volume->client());
}

void SimCluster::set_redirection(std::size_t node, std::string reason) {
  nodes_[node]->redirection = reason;
  volume(node).set_redirection(std::move(reason));
}

void SimCluster::stop(std::size_t node) { exits_.spawn(end(node, 30s)); }

void SimCluster::kill(std::size_t node) {
  INVARIANT(is_running(node));
  cut_off(*nodes_[node]);
  exits_.spawn(end(node, 0s));
}

void SimCluster::crash(std::size_t node) {
  network_.set_down(node_id(node), true);
  kill(node);
}

void SimCluster::set_frozen(std::size_t node, bool frozen) {
  INVARIANT(is_running(node));
  ProcessLoop& process = *nodes_[node]->loop;
  if (frozen) {
    process.freeze();
  } else {
    process.thaw();
  }
  network_.review_streams();
}

void SimCluster::kill_all() {
  for (std::size_t node = 0; node < size(); ++node) {
    if (is_running(node)) kill(node);
  }
}

void SimCluster::await_exits() { loop_.run(exits_.drain()); }

bool SimCluster::is_healthy() const {
  const std::optional<std::size_t> owner = coordinator();
  return owner && std::ranges::all_of(nodes_, [&](const Process* process) {
           if (process == nullptr) return true;
           if (process->replaced) return false;
           const VolumeState state = process->volume->state();
           return state.mode == VolumeMode::kDirect && state.reasons.empty() &&
                  state.coordinator == node_id(*owner);
         });
}

bool SimCluster::await_health() {
  const TimePoint deadline = loop_.now() + 60s;
  while (!is_healthy()) {
    if (loop_.now() > deadline) return false;
    loop_.run_for(10ms);
  }
  return run(client(coordinator().value_or(0)).list(kRootInode, 0)).ok();
}

Volume& SimCluster::volume(std::size_t node) {
  INVARIANT(is_running(node));
  return *nodes_[node]->volume;
}

Client& SimCluster::client(std::size_t node) {
  Client& own = volume(node).client();
  return shape_.lasting ? *nodes_[node]->client : own;
}

SimLog& SimCluster::log(std::size_t node) {
  INVARIANT(is_running(node) && shape_.lasting);
  return *nodes_[node]->log;
}

SimInitiator& SimCluster::initiator(std::size_t node) {
  INVARIANT(is_running(node));
  return *nodes_[node]->initiator;
}

Loop& SimCluster::process_loop(std::size_t node) {
  INVARIANT(is_running(node));
  return *nodes_[node]->loop;
}

std::optional<std::size_t> SimCluster::coordinator() const {
  for (std::size_t node = 0; node < size(); ++node) {
    if (is_running(node) && nodes_[node]->volume->candidacy().coordinating) return node;
  }
  return std::nullopt;
}

}  // namespace covol::test
