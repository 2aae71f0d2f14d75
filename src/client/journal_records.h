// What a journal holds. A later release must read these, so a struct may only grow at its end, and
// so may the list. Any other change needs a new kHandOverVersion.
#pragma once

#include <variant>

#include "base/codec.h"
#include "client/client.h"
#include "protocol/operations.h"

namespace covol::kept {

// The first record.
struct Life {
  std::uint64_t process = 0;  // As in the node's heartbeat slot.
  std::uint64_t restarts = 0;
  static auto fields(auto& self) { return std::tie(self.process, self.restarts); }
};

// The last record, if the process has ended with no write in doubt.
struct Rested {
  static auto fields(auto&) { return std::tie(); }
};

// With zero, the incarnation has ended. Either way, the files, locks and writes so far are gone.
struct Admitted {
  Incarnation incarnation{};
  static auto fields(auto& self) { return std::tie(self.incarnation); }
};

// The newest coordinator that the incarnation has spoken to.
struct Greeted {
  Epoch epoch{};
  NodeId coordinator{};
  static auto fields(auto& self) { return std::tie(self.epoch, self.coordinator); }
};

// --- Handles

// Replaces what was said of the handle before.
struct Opened {
  HandleId handle{};
  InodeId inode{};
  OpenMode mode;
  Incarnation incarnation{};
  bool lost = false;  // It has ended with that incarnation.
  Process opener;
  HandleNote note;
  static auto fields(auto& self) {
    return std::tie(self.handle, self.inode, self.mode, self.incarnation, self.lost, self.opener,
                    self.note);
  }
};

struct Closed {
  HandleId handle{};
  static auto fields(auto& self) { return std::tie(self.handle); }
};

// Of a file whose close has returned before its commit.
struct Unconfirmed {
  enum class Stage : std::uint8_t { kConfirmed, kWaiting, kLost };
  InodeId inode{};
  Stage stage = Stage::kConfirmed;
  static auto fields(auto& self) { return std::tie(self.inode, self.stage); }
};

// --- Calls of the front end

struct Called {
  CallId call{};
  Incarnation incarnation{};
  std::uint64_t request = 0;  // To the coordinator. Zero: it is an append, and was made here.
  static auto fields(auto& self) { return std::tie(self.call, self.incarnation, self.request); }
};

struct Answered {
  CallId call{};
  static auto fields(auto& self) { return std::tie(self.call); }
};

// --- Files

struct Granted {
  InodeId inode{};
  op::Access access = op::Access::kRead;
  Range blocks;
  std::uint64_t size_bytes = 0;
  bool privileged = false;
  static auto fields(auto& self) {
    return std::tie(self.inode, self.access, self.blocks, self.size_bytes, self.privileged);
  }
};

struct GaveUp {
  InodeId inode{};
  Range blocks;
  bool keep_reading = false;
  static auto fields(auto& self) { return std::tie(self.inode, self.blocks, self.keep_reading); }
};

struct LetGo {
  InodeId inode{};
  static auto fields(auto& self) { return std::tie(self.inode); }
};

struct Mapped {
  InodeId inode{};
  Extent extent;
  static auto fields(auto& self) { return std::tie(self.inode, self.extent); }
};

struct Unmapped {
  InodeId inode{};
  Range blocks;
  static auto fields(auto& self) { return std::tie(self.inode, self.blocks); }
};

struct Receipted {
  InodeId inode{};
  op::Receipt receipt;
  static auto fields(auto& self) { return std::tie(self.inode, self.receipt); }
};

// It has something to commit.
struct Changed {
  InodeId inode{};
  std::uint64_t size_bytes = 0;
  static auto fields(auto& self) { return std::tie(self.inode, self.size_bytes); }
};

// Ends the last four kinds. What has been changed since the commit began is told again.
struct Committed {
  InodeId inode{};
  std::uint64_t size_bytes = 0;
  static auto fields(auto& self) { return std::tie(self.inode, self.size_bytes); }
};

// All that one owner now holds.
struct Locked {
  InodeId inode{};
  OwnedLocks locks;
  HandleId handle{};
  static auto fields(auto& self) { return std::tie(self.inode, self.locks, self.handle); }
};

// --- As in WriteWitness

struct WriteBegan {
  std::uint64_t ticket = 0;
  std::uint64_t first_sector = 0;
  BorrowedBytes checksums;  // In the host's byte order.
  static auto fields(auto& self) {
    return std::tie(self.ticket, self.first_sector, self.checksums);
  }
};

struct WriteEnded {
  std::uint64_t ticket = 0;
  bool has_landed = false;
  static auto fields(auto& self) { return std::tie(self.ticket, self.has_landed); }
};

struct WritesFlushed {
  std::uint64_t left = 0;
  static auto fields(auto& self) { return std::tie(self.left); }
};

using Entry = std::variant<Life, Rested, Admitted, Greeted, Opened, Closed, Unconfirmed, Called,
                           Answered, Granted, GaveUp, LetGo, Mapped, Unmapped, Receipted, Changed,
                           Committed, Locked, WriteBegan, WriteEnded, WritesFlushed>;

}  // namespace covol::kept
