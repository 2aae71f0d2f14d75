// A node's heartbeat slot. Only that node writes it, and it is never flushed.
#pragma once

#include <vector>

#include "base/result.h"
#include "lun/disk.h"

namespace covol {

struct Slot {
  std::uint64_t process = 0;  // Chosen at random by each process that writes the slot.
  std::uint64_t counter = 0;
  Incarnation incarnation{};
  Incarnation retired{};            // The last incarnation that ended with no I/O outstanding.
  bool stopped = false;             // The process has left, and will not coordinate.
  std::uint64_t commit_seen = 0;    // The highest catalog commit that the node knows to be durable.
  std::uint16_t followers = 0;      // As coordinator: the nodes that reach it; zero if unknown.
  std::optional<NodeId> successor;  // It has stopped coordinating, so that this node can take over.
  bool restarting = false;  // The next process goes on as the incarnation, and has yet to say so.

  bool operator==(const Slot&) const = default;
  static auto fields(auto& self) {
    return std::tie(self.process, self.counter, self.incarnation, self.retired, self.stopped,
                    self.commit_seen, self.followers, self.successor, self.restarting);
  }
};

// One block.
Bytes seal_slot(const Uuid& volume, const Slot& slot);
// A slot that was never written, or is being written, reads as Slot{}.
Task<Result<std::vector<Slot>>> read_slots(DiskReader& disk, Uuid volume, NodeId first,
                                           std::size_t count);
Task<Result<Slot>> read_slot(DiskReader& disk, Uuid volume, NodeId node);

}  // namespace covol
