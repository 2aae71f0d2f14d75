// How one volume reaches its counterparts on other nodes. `rpc` carries this over gRPC, the
// simulator in memory. Use each object from the volume's loop only.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "base/types.h"
#include "runtime/task.h"

namespace covol {

// Nodes that differ in this cannot work together.
inline constexpr std::uint32_t kProtocolVersion = 1;
inline constexpr std::size_t kMaxFrameBytes = 64 * kMiB;

// A two-way stream of frames. They arrive whole, once and in order, until the stream ends.
// Destroying a channel closes it.
class Channel {
 public:
  virtual ~Channel() = default;

  // Never waits; the senders bound what they have outstanding. Does nothing once closed.
  virtual void send(Bytes frame) = 0;
  // For one reader at a time. Nothing, once the stream has ended for whatever reason: a peer that
  // cannot be reached ends it within a bounded time.
  virtual Task<std::optional<Bytes>> receive() = 0;
  // Ends the stream at both ends and wakes the reader. Frames still on their way may be lost.
  virtual void close() = 0;
};

// A node's answer when a volume needs a coordinator.
struct Candidacy {
  NodeId node{};
  bool eligible = false;            // It reaches the LUN and would take the role.
  bool coordinating = false;        // It has the role, and a lease for it.
  std::uint32_t volumes_owned = 0;  // Filled in by the cluster; a volume knows only itself.
};

class Peers {
 public:
  virtual ~Peers() = default;

  // Opens a stream to this volume on another node, where Volume::accept() receives it. Failure
  // shows as the end of the stream.
  virtual std::unique_ptr<Channel> dial(NodeId node) = 0;
  // Asks every node, this one too, and returns the answers that arrive within `limit`.
  virtual Task<std::vector<Candidacy>> canvass(Duration limit) = 0;
};

}  // namespace covol
