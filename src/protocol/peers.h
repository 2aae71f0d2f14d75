// How one volume reaches its counterparts on other nodes. `rpc` carries this over TLS, the
// simulator in memory. Use each object from the volume's loop only.
#pragma once

#include <memory>
#include <optional>
#include <tuple>
#include <vector>

#include "base/types.h"
#include "runtime/task.h"

namespace covol {

// Nodes that differ in this cannot work together.
inline constexpr std::uint32_t kProtocolVersion = 4;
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

// What a stream carries. Streams on different lanes never queue behind each other.
enum class Lane : std::uint8_t {
  kRequests,    // messages.h.
  kHeartbeats,  // forwarding.h, like the rest: a node's heartbeats, and whatever else is small.
  kFirstData,   // Sectors. The data lanes are spread over the best networks.
};
inline constexpr std::size_t kDataLanes = 4;
inline constexpr std::size_t kLanes = raw(Lane::kFirstData) + kDataLanes;

// A node's answer when another asks who coordinates a volume, or who could.
struct Candidacy {
  NodeId node{};
  bool eligible = false;            // It reaches the LUN and would take the role.
  bool coordinating = false;        // It has the role, and a lease for it.
  std::uint32_t volumes_owned = 0;  // Filled in by the cluster; a volume knows only itself.
  Epoch epoch{};                    // Of its term, once that is in the roster.
  bool forwards = false;            // It coordinates, and the LUN answers it promptly.
  bool stranded = false;            // It has no working path.
  bool cut_off = false;             // It has been unable to reach the coordinator for a while.
  // It gave up its term of this epoch with a status for every write, and has not bid since.
  Epoch handed_over{};
  // Filled in by the cluster. The lowest rank is nominated, and among equals the least loaded.
  std::uint16_t rank = 0;
  std::uint32_t weight = 1;
  bool refused = false;  // Not an answer: the host is up, but no daemon listens at its address.

  static auto fields(auto& self) {
    return std::tie(self.node, self.eligible, self.coordinating, self.volumes_owned, self.epoch,
                    self.forwards, self.stranded, self.cut_off, self.handed_over, self.rank,
                    self.weight);
  }
};

// For a canvass that I/O is waiting for.
inline constexpr Duration kCanvassLimit = std::chrono::milliseconds(200);

class Peers {
 public:
  virtual ~Peers() = default;

  // Opens a stream to this volume on another node, where Volume::accept() receives it. Failure
  // shows as the end of the stream.
  virtual std::unique_ptr<Channel> dial(NodeId node, Lane lane) = 0;
  // Asks every node, this one too, and returns the answers that arrive within `limit`.
  virtual Task<std::vector<Candidacy>> canvass(Duration limit) = 0;
  // The same for one node. The answer is from after the call.
  virtual Task<std::optional<Candidacy>> ask(NodeId node, Duration limit) = 0;
};

}  // namespace covol
