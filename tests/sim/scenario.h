// More shorthand for scenarios with faults.
#pragma once

#include "sim/files.h"

namespace covol::test {

// A write that goes on while the scenario does.
class PendingWrite {
 public:
  // Without an offset, it appends.
  PendingWrite(const OpenFile& file, std::optional<std::uint64_t> offset, std::size_t bytes,
               char fill)
      : loop_(file.cluster.loop()), state_(std::make_shared<State>(loop_)) {
    state_->data.assign(bytes, static_cast<std::byte>(fill));
    state_->gate.spawn(run(file.client, file.handle, offset, *state_));
  }
  PendingWrite(const PendingWrite&) = delete;
  PendingWrite& operator=(const PendingWrite&) = delete;
  ~PendingWrite() { loop_.run(state_->gate.drain()); }

  [[nodiscard]] bool has_ended() const { return state_->gate.running() == 0; }
  Status await() {
    loop_.run(state_->gate.drain());
    return state_->outcome;
  }

 private:
  struct State {
    explicit State(Loop& loop) : gate(loop) {}
    Bytes data;
    Status outcome;
    Gate gate;
  };

  static Task<> run(Client& client, HandleId handle, std::optional<std::uint64_t> offset,
                    State& state) {
    Task<Status> writing =
        offset ? client.write(handle, *offset, state.data) : client.append(handle, state.data);
    state.outcome = co_await writing;
  }

  SimLoop& loop_;
  std::shared_ptr<State> state_;
};

inline std::ptrdiff_t count_events(const SimCluster& cluster, EventKind kind) {
  return std::ranges::count(cluster.events(), kind, &VolumeEvent::kind);
}

inline bool comes_to(SimCluster& cluster, std::size_t node, VolumeMode mode, Duration limit) {
  const TimePoint deadline = cluster.loop().now() + limit;
  while (cluster.volume(node).state().mode != mode && cluster.loop().now() < deadline) {
    cluster.loop().run_for(std::chrono::milliseconds(10));
  }
  return cluster.volume(node).state().mode == mode;
}

// How much simulated time `action` takes.
template <typename Action>
Duration time_of(SimCluster& cluster, Action action) {
  const TimePoint began = cluster.loop().now();
  action();
  return cluster.loop().now() - began;
}

}  // namespace covol::test
