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

// Any other call that goes on while the scenario does.
template <typename T>
class Pending {
 public:
  Pending(SimCluster& cluster, Task<T> call) : loop_(cluster.loop()), gate_(loop_) {
    gate_.spawn(run(std::move(call)));
  }
  Pending(const Pending&) = delete;
  Pending& operator=(const Pending&) = delete;
  ~Pending() { loop_.run(gate_.drain()); }

  [[nodiscard]] bool has_ended() const { return outcome_.has_value(); }
  T await() {
    loop_.run(gate_.drain());
    INVARIANT(outcome_.has_value());
    return *outcome_;
  }

 private:
  Task<> run(Task<T> call) {
    T outcome = co_await call;
    outcome_.emplace(std::move(outcome));
  }

  SimLoop& loop_;
  std::optional<T> outcome_;
  Gate gate_;
};

inline void freeze_until_evicted(SimCluster& cluster, std::size_t node) {
  cluster.set_frozen(node, true);
  cluster.loop().run_for(std::chrono::seconds(10));
  cluster.set_frozen(node, false);
  cluster.loop().run_for(std::chrono::seconds(1));
  REQUIRE(cluster.await_health());
}

// A node that does not coordinate; the first or second of them.
inline std::size_t member(const SimCluster& cluster, std::size_t nth = 0) {
  return (cluster.coordinator().value_or(0) + 1 + nth) % cluster.size();
}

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
