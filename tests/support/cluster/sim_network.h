// The cluster network of a simulation. Frames take seeded times, and keep their order on a stream.
//
// A stream *stalls* while a direction of it is silent, or the process at an end is frozen. Unless
// that is over soon, each end gives the stream up by itself, as gRPC's keepalive does.
#pragma once

#include <map>
#include <set>

#include "support/loop/process_loop.h"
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
  std::unique_ptr<Port> make_port(NodeId node, ProcessLoop& process);

  // Ends the node's streams, losing the frames on their way. It may connect again.
  void break_streams(NodeId node);
  // What the node sends on its present streams takes `lag` to arrive. Its own ends of them break
  // before that, so the frames arrive after it has connected again.
  void strand_frames(NodeId node, Duration lag);
  // While a node is cut off, its streams end and no new one gets through.
  void set_cut(NodeId node, bool cut);
  // The same for the calls that `from` makes to `to`. Those in the other direction work.
  void set_barred(NodeId from, NodeId to, bool barred);
  // Packets from `from` to `to` vanish. Afterwards, as with TCP, each stream takes a while to
  // retry.
  void set_silent(NodeId from, NodeId to, bool silent);
  // A host that is down is silent, where one without a process refuses connections.
  void set_down(NodeId node, bool down);
  // Call it when a process has been frozen or thawed.
  void review_streams();

  // How many frames have been sent.
  [[nodiscard]] std::uint64_t frames() const { return frames_; }

 private:
  struct Stream;
  class StreamEnd;
  class NodePort;
  struct Listener {
    Volume* volume = nullptr;
    ProcessLoop* process = nullptr;
  };
  using Direction = std::pair<NodeId, NodeId>;

  Duration delay();
  [[nodiscard]] bool is_barred(NodeId from, NodeId to) const;
  [[nodiscard]] bool is_silent(NodeId from, NodeId to) const;
  [[nodiscard]] std::vector<std::shared_ptr<Stream>> streams_of(NodeId node) const;
  void break_stream(const std::shared_ptr<Stream>& stream);
  void review(const std::shared_ptr<Stream>& stream);
  void connect(const std::shared_ptr<Stream>& stream);
  // To the end numbered `side`. Nothing stands for the end of the stream.
  void carry(const std::shared_ptr<Stream>& stream, std::size_t side, std::optional<Bytes> frame);

  SimLoop& loop_;
  std::map<NodeId, Listener> listeners_;
  std::set<NodeId> hosts_;
  std::set<NodeId> cut_;
  std::set<NodeId> down_;
  std::set<Direction> barred_;
  std::set<Direction> silent_;
  std::vector<std::weak_ptr<Stream>> streams_;
  std::uint64_t frames_ = 0;
};

}  // namespace covol::test
