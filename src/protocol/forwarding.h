// The frames by which a node without a path has the coordinator reach the LUN for it. Requests are
// answered in any order. A reply to a write, good or bad, means that it can land no later.
#pragma once

#include <variant>

#include "base/codec.h"
#include "base/result.h"
#include "lun/lun_info.h"

namespace covol::fwd {

inline constexpr std::size_t kMaxTransferBytes = kMiB;
// For each node. The coordinator hangs up on one that has more unanswered.
inline constexpr std::size_t kMaxRequests = 256;

// The first request, on the heartbeats' lane. It retires the node's earlier streams, and is
// answered once their writes have ended.
struct Attach {
  static auto fields(auto&) { return std::tie(); }
};

struct Attached {
  Epoch epoch{};
  std::uint64_t ticket = 0;  // Good until the node's next Attach, or the end of the term.
  LunInfo lun;
  static auto fields(auto& self) { return std::tie(self.epoch, self.ticket, self.lun); }
};

// Preempts the sender's key. The sender has given up its sessions, and will not register meanwhile.
struct Fence {
  bool writes_in_doubt = false;  // Run the barrier too.
  static auto fields(auto& self) { return std::tie(self.writes_in_doubt); }
};

// Writes the sender's heartbeat slot.
struct Beat {
  Bytes slot;
  static auto fields(auto& self) { return std::tie(self.slot); }
};

struct Read {
  DiskOffset offset{};
  std::uint32_t length_bytes = 0;
  bool urgent = false;
  static auto fields(auto& self) { return std::tie(self.offset, self.length_bytes, self.urgent); }
};

// Tried once. kConflict: the sender may try again.
struct Write {
  Incarnation incarnation{};
  DiskOffset offset{};
  BorrowedBytes data;
  static auto fields(auto& self) { return std::tie(self.incarnation, self.offset, self.data); }
};

struct Flush {
  static auto fields(auto&) { return std::tie(); }
};

using Operation = std::variant<Attach, Fence, Beat, Read, Write, Flush>;

struct Request {
  std::uint64_t id = 0;
  std::uint64_t ticket = 0;
  Operation operation;
  static auto fields(auto& self) { return std::tie(self.id, self.ticket, self.operation); }
};

struct Reply {
  std::uint64_t id = 0;
  std::uint64_t cache_losses = 0;  // The coordinator's count, as the reply leaves.
  std::optional<Error> error;
  BorrowedBytes data;  // What was read, or an encoded Attached.
  static auto fields(auto& self) {
    return std::tie(self.id, self.cache_losses, self.error, self.data);
  }
};

}  // namespace covol::fwd
