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
  Process& process = processes_.emplace_back();
  process.initiator = target_.connect("node" + std::to_string(node), shape_.paths);
  process.port = network_.make_port(node_id(node));
  VolumeConfig config{kCluster, kVolume, "node" + std::to_string(node), shape_.target.id,
                      node_id(node)};
  config.record = [this](VolumeEvent event) { events_.push_back(std::move(event)); };
  process.volume = Volume::start(loop_, config, *process.initiator, *process.port);
  process.port->plug(*process.volume);
  nodes_[node] = &process;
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

Task<> SimCluster::end(Process& process, Duration patience) {
  co_await yield(loop_);
  co_await process.volume->stop(patience);
  process.port->unplug();
}

void SimCluster::stop(std::size_t node) {
  INVARIANT(is_running(node));
  exits_.spawn(end(*std::exchange(nodes_[node], nullptr), 30s));
}

void SimCluster::kill(std::size_t node) {
  INVARIANT(is_running(node));
  Process& process = *std::exchange(nodes_[node], nullptr);
  process.initiator->sever();
  process.port->unplug();
  exits_.spawn(end(process, 0s));
}

void SimCluster::kill_all() {
  for (std::size_t node = 0; node < size(); ++node) {
    if (is_running(node)) kill(node);
  }
}

void SimCluster::await_exits() { loop_.run(exits_.drain()); }

bool SimCluster::await_health() {
  const auto is_well = [this] {
    const std::optional<std::size_t> owner = coordinator();
    return owner && std::ranges::all_of(nodes_, [&](const Process* process) {
             if (process == nullptr) return true;
             const VolumeState state = process->volume->state();
             return state.mode == VolumeMode::kDirect && state.reasons.empty() &&
                    state.coordinator == node_id(*owner);
           });
  };
  const TimePoint deadline = loop_.now() + 60s;
  while (!is_well()) {
    if (loop_.now() > deadline) return false;
    loop_.run_for(10ms);
  }
  return run(client(coordinator().value_or(0)).list(kRootInode, 0)).ok();
}

Volume& SimCluster::volume(std::size_t node) {
  INVARIANT(is_running(node));
  return *nodes_[node]->volume;
}

SimInitiator& SimCluster::initiator(std::size_t node) {
  INVARIANT(is_running(node));
  return *nodes_[node]->initiator;
}

std::optional<std::size_t> SimCluster::coordinator() const {
  for (std::size_t node = 0; node < size(); ++node) {
    if (is_running(node) && nodes_[node]->volume->candidacy().coordinating) return node;
  }
  return std::nullopt;
}

}  // namespace covol::test
