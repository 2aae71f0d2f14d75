// Watches the holder of the reservation, and bids for it when the volume needs a coordinator. Nodes
// nominate over the network, so that usually only one bids; the reservation decides.
#pragma once

#include "membership/heartbeat.h"
#include "protocol/peers.h"

namespace covol {

// The eligible node that owns the fewest volumes.
std::optional<NodeId> nominee_of(const std::vector<Candidacy>& candidates);

class Election {
 public:
  // `dead_after` is read each time that it is needed.
  Election(Heartbeat& heartbeat, Peers& peers, const Uuid& cluster, const Duration& dead_after)
      : heartbeat_(heartbeat), peers_(peers), cluster_(cluster), dead_after_(dead_after) {}

  // True once this node's key has been seen holding the reservation; false if told to stop.
  Task<bool> run_until_won();
  void stop();

  // Why nobody of this cluster can coordinate; usually empty.
  [[nodiscard]] const std::string& problem() const { return problem_; }

 private:
  Task<bool> holder_is_gone(Reservation reservation);
  Task<> bid(std::optional<Reservation> reservation, std::uint64_t generation);

  Heartbeat& heartbeat_;
  Peers& peers_;
  Uuid cluster_;
  const Duration& dead_after_;
  std::optional<Reservation> watched_;
  SlotWatch holder_;
  std::optional<TimePoint> vacant_since_;
  std::string problem_;
  bool stopped_ = false;
};

}  // namespace covol
