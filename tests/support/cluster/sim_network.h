// The cluster network of a simulation. Frames take seeded times, and keep their order on a stream.
#pragma once

#include <map>
#include <set>

#include "support/loop/sim_loop.h"
#include "volume/volume.h"

namespace covol::test {

class SimNetwork {
 public:
  explicit SimNetwork(SimLoop& loop) : loop_(loop) {}

  // One process's view of the others. It reaches them between plug() and unplug().
  class Port : public Peers {
   public:
    virtual void plug(Volume& volume) = 0;
    virtual void unplug() = 0;
  };
  std::unique_ptr<Port> make_port(NodeId node);

  // Ends the node's streams, losing the frames on their way. It may connect again.
  void break_streams(NodeId node);
  // While a node is cut off, its streams end and no new one gets through.
  void set_cut(NodeId node, bool cut);
  // How many frames have been sent.
  [[nodiscard]] std::uint64_t frames() const { return frames_; }

 private:
  struct Stream;
  class StreamEnd;
  class NodePort;

  Duration delay();
  [[nodiscard]] Volume* reachable(NodeId from, NodeId to) const;

  SimLoop& loop_;
  std::map<NodeId, Volume*> volumes_;
  std::set<NodeId> hosts_;  // One without a process refuses connections.
  std::set<NodeId> cut_;
  std::vector<std::weak_ptr<Stream>> streams_;
  std::uint64_t frames_ = 0;
};

}  // namespace covol::test
