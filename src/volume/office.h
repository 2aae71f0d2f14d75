// A node's part in coordinating a volume: it stands for election, and when it wins, takes over and
// serves until it is deposed.
#pragma once

#include "membership/election.h"
#include "volume/volume.h"

namespace covol {

class Coordinator;
class Term;

class Office {
 public:
  // `config` must outlive the office.
  Office(Heartbeat& heartbeat, Peers& peers, const VolumeConfig& config);

  // Until resign(), or until the heartbeat ends.
  Task<> run();
  void resign();

  // Closes the channel unless this node coordinates.
  void accept(NodeId from, std::unique_ptr<Channel> channel);
  // Has the role, and a lease for it.
  [[nodiscard]] bool coordinating() const;
  // Why the volume has no coordinator, as far as this node knows; usually empty.
  [[nodiscard]] const std::string& problem() const;

 private:
  // Returns why the term never got to serve.
  Task<Status> serve(Term& term);

  Heartbeat& heartbeat_;
  const VolumeConfig& config_;
  Election election_;
  Event resigned_;
  Term* term_ = nullptr;
  Coordinator* coordinator_ = nullptr;
  std::string problem_;
};

}  // namespace covol
