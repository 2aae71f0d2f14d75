// One volume on one node: its LUN, heartbeat and client, and its coordinator while this node has
// that role. Create, call and destroy it on its loop.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/client.h"
#include "lun/lun.h"
#include "protocol/events.h"
#include "protocol/peers.h"
#include "runtime/lasting_log.h"
#include "runtime/loop.h"

namespace covol {

struct VolumeConfig {
  Uuid cluster;
  Uuid id;
  std::string name;  // For messages only.
  std::string lun_id;
  NodeId self{};
  Duration dead_after = std::chrono::seconds(4);
  Duration barrier_wait{};        // See Lun::set_barrier_wait().
  std::string redirection;        // See Volume::set_redirection().
  std::uint64_t cache_bytes = 0;  // The size of the read cache.
  bool unmaps = false;            // Validation has shown that the fence stops UNMAP.
  std::vector<NodeId> removed{};  // See Volume::set_removed().
  EventSink record = [](const VolumeEvent&) {};
};

// Peers exchange these numbers.
enum class VolumeMode : std::uint8_t {
  kDirect,           // I/O goes straight to the LUN.
  kPaused,           // I/O waits, and will go on by itself.
  kUnavailable,      // Not started on this node; `reasons` says why. It keeps trying.
  kBlockRedirected,  // The node has no path, and its sectors go through the coordinator.
  kFileRedirected,   // Only the coordinator's node reads and writes files, for everybody.
};

struct VolumeState {
  VolumeMode mode = VolumeMode::kUnavailable;
  std::vector<std::string> reasons;  // Sentences; none when all is well.
  WallTime since;
  std::optional<NodeId> coordinator;
  Epoch epoch{};
  Incarnation incarnation{};
  std::vector<PathState> paths;
  Duration read_latency{};  // A moving average over this node's reads of file data.
  CacheUsage cache;
  bool has_stragglers = false;  // It coordinates, and a move would evict a node that is cut off.
};

// How long a move waits for the new owner. There is a barrier in its takeover, and another if it
// has a node to evict.
constexpr Duration move_limit(Duration barrier_wait) {
  return std::chrono::seconds(20) + 2 * barrier_wait;
}

class Volume {
 public:
  // `paths` and `peers` must outlive the volume. Starts at once, in the background: it checks the
  // label, makes sure that no other host runs as this node, then joins or takes over.
  // With a `log`, which must outlive it too, it goes on from the process that last kept that log.
  static std::unique_ptr<Volume> start(Loop& loop, VolumeConfig config, PathSource& paths,
                                       Peers& peers, LastingLog* log = nullptr);
  // Only after stop() has ended.
  virtual ~Volume() = default;

  // Commits what was written, for at most `patience`, then fails every call of the client and
  // leaves the volume. The reservation stays. Keep the peers reachable until it ends.
  virtual Task<> stop(Duration patience) = 0;

  // Whether the log held an earlier process's handles.
  [[nodiscard]] virtual bool is_heir() const = 0;
  // Ends when the LUN has been found, from when on the client has those handles.
  virtual Task<bool> await_attachment(Duration limit) = 0;
  // Closes those that no front end has claimed.
  virtual void close_unclaimed() = 0;
  // Makes the next process's start quicker, within `patience`. I/O goes on.
  virtual Task<Status> prepare_to_freeze(Duration patience) = 0;
  // Leaves the incarnation to the next process, as it is at this instant. Calls of the client that
  // end later must not be answered: that process is asked them again. Call stop() next.
  virtual void freeze() = 0;

  // If this node coordinates: waits, for at most `limit`, until the others that are admitted now
  // have left, so that they need no takeover to commit. False if some remain. It also ends at
  // stop().
  virtual Task<bool> await_others_leaving(Duration limit) = 0;

  // The same object for the volume's whole life. Its calls wait until the node is admitted.
  virtual Client& client() = 0;
  [[nodiscard]] virtual VolumeState state() const = 0;
  virtual void set_dead_after(Duration dead_after) = 0;
  virtual void set_barrier_wait(Duration wait) = 0;
  virtual void set_cache_size(std::uint64_t size_bytes) = 0;
  virtual void set_unmapping(bool unmaps) = 0;
  // The nodes that were removed from the cluster. A coordinator bans them, and takes their keys.
  virtual void set_removed(std::vector<NodeId> nodes) = 0;
  // Why the volume is to be file-redirected on this node; empty if it is not. Takes effect at once.
  virtual void set_redirection(std::string reason) = 0;
  // From any node. Makes that node the coordinator, evicting nobody, or says why it could not. Ends
  // within about move_limit(). kConflict: `expected` is given, and is not the present epoch.
  virtual Task<Status> move_to(NodeId successor, std::optional<Epoch> expected) = 0;
  Task<Status> move_to(NodeId successor) { return move_to(successor, std::nullopt); }

  // The other end of Peers. `from` is the authenticated caller.
  virtual void accept(NodeId from, Lane lane, std::unique_ptr<Channel> channel) = 0;
  [[nodiscard]] virtual Candidacy candidacy() const = 0;
};

}  // namespace covol
