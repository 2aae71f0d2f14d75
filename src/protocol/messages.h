// The frames on the stream between a node and the coordinator. A stream belongs to one epoch and
// one incarnation. Its order is part of the protocol: replies leave in the order of their catalog
// transactions, and a demand follows the reply that gave what it takes back.
#pragma once

#include "base/result.h"
#include "protocol/operations.h"

namespace covol::msg {

// --- From the node

struct HeldFile {
  InodeId inode{};
  std::vector<Range> readable;  // Includes the writable ranges.
  std::vector<Range> writable;
  bool follows = false;
  std::vector<Range> shared;
  std::vector<OwnedLocks> locks;
  static auto fields(auto& self) {
    return std::tie(self.inode, self.readable, self.writable, self.follows, self.shared,
                    self.locks);
  }
};

// The first frame. It asks for admission, or reclaims what an incarnation holds. The node has
// dropped its cached names and attributes, and listens to no older epoch again.
struct Hello {
  Epoch epoch{};
  Incarnation incarnation{};  // Zero asks for a new one, and ends the node's former one.
  std::uint64_t attempt = 0;  // Rises, so that a Hello that was overtaken can be ignored.
  std::uint64_t commit_seen = 0;
  std::vector<HeldFile> files;
  std::uint8_t wishes = 8;  // How many of Wish it knows: those up to Retry, if it does not say.
  static auto fields(auto& self) {
    return std::tie(self.epoch, self.incarnation, self.attempt, self.commit_seen, self.files,
                    self.wishes);
  }
};

struct Request {
  std::uint64_t id = 0;              // Unique within the incarnation; the same when sent again.
  std::uint64_t oldest_pending = 0;  // No request before this one will be sent again.
  op::Operation operation;
  static auto fields(auto& self) { return std::tie(self.id, self.oldest_pending, self.operation); }
};

// The node has committed its writes to the file, and gives up the file and all its grants.
struct Close {
  InodeId inode{};
  static auto fields(auto& self) { return std::tie(self.inode); }
};

// One owner now holds only this. It needs no reply: the next Hello would say the same, and a node
// that finds the lock in its way has this one CatchUp first.
struct Unlocked {
  InodeId inode{};
  OwnedLocks left;
  static auto fields(auto& self) { return std::tie(self.inode, self.left); }
};

// The node has committed its writes to the file, and keeps only its right to read it.
struct Finished {
  InodeId inode{};
  static auto fields(auto& self) { return std::tie(self.inode); }
};

// What a node has written to a file and not yet committed.
struct Uncommitted {
  std::uint64_t size_bytes = 0;
  std::int64_t blocks = 0;  // Gained, less those freed.
  std::optional<FileTime> modified;

  void apply_to(Attributes& attributes) const;
  static auto fields(auto& self) { return std::tie(self.size_bytes, self.blocks, self.modified); }
};

// A demand has been met.
struct Answer {
  std::uint64_t id = 0;
  Range released;           // For a Recall: at least what was asked.
  Uncommitted uncommitted;  // For a Probe.
  bool declined = false;    // For Measure and Settle.
  static auto fields(auto& self) {
    return std::tie(self.id, self.released, self.uncommitted, self.declined);
  }
};

// A sign of life from a node whose heartbeats do not get through to the LUN.
struct Ping {
  static auto fields(auto&) { return std::tie(); }
};

using FromNode = std::variant<Hello, Request, Close, Answer, Ping, Unlocked, Finished>;

// --- From the coordinator

// The first frame. A node that is turned away gets none, and learns why from the roster.
struct Welcome {
  Incarnation incarnation{};
  // How many of op::Operation the coordinator knows. Any other would end the stream, each time that
  // it is sent. One that does not say knows those up to StopSharing.
  std::uint8_t operations = 32;
  static auto fields(auto& self) { return std::tie(self.incarnation, self.operations); }
};

// What a request showed or changed. A node may cache a fact with a value until it is told to
// Forget, and must drop what it has cached for a fact without one.
struct InodeFact {
  InodeId inode{};
  std::optional<Attributes> attributes;
  std::optional<std::vector<Xattr>> xattrs;
  static auto fields(auto& self) { return std::tie(self.inode, self.attributes, self.xattrs); }
};

struct NameFact {
  InodeId directory{};
  std::string name;
  std::optional<InodeId> inode;  // Zero: there is no such name.
  static auto fields(auto& self) { return std::tie(self.directory, self.name, self.inode); }
};

struct Reply {
  std::uint64_t id = 0;
  std::uint64_t commit = 0;  // The catalog's latest durable commit.
  std::optional<Error> error;
  Bytes response;  // The operation's Response, encoded.
  std::vector<InodeFact> inodes;
  std::vector<NameFact> names;
  InodeId listed{};  // A directory that has no names but those in `names`. Or zero.
  static auto fields(auto& self) {
    return std::tie(self.id, self.commit, self.error, self.response, self.inodes, self.names,
                    self.listed);
  }
};

// Commit the file, and give up these blocks, or only the right to write them.
struct Recall {
  InodeId inode{};
  Range blocks;
  bool keep_reading = false;
  static auto fields(auto& self) { return std::tie(self.inode, self.blocks, self.keep_reading); }
};

// Drop the cached attributes of these inodes, and the cached names in them.
struct Forget {
  std::vector<InodeId> inodes;
  static auto fields(auto& self) { return std::tie(self.inodes); }
};

// Tell what is uncommitted, and keep the grants.
struct Probe {
  InodeId inode{};
  bool commit_first = false;
  bool followed = false;  // Growth must be announced from now on.
  static auto fields(auto& self) { return std::tie(self.inode, self.commit_first, self.followed); }
};

// The volume is full: close idle files and return the pool.
struct Shed {
  static auto fields(auto&) { return std::tie(); }
};

// The file has lost its last name: close it as soon as it is not in use.
struct Deleted {
  InodeId inode{};
  static auto fields(auto& self) { return std::tie(self.inode); }
};

// A file whose size the node follows is now at least this long.
struct Grown {
  InodeId inode{};
  std::uint64_t size_bytes = 0;
  static auto fields(auto& self) { return std::tie(self.inode, self.size_bytes); }
};

// Tell of the locks that ended before this was sent.
struct CatchUp {
  static auto fields(auto&) { return std::tie(); }
};

// A lock that the node waits for may be free.
struct Retry {
  InodeId inode{};
  static auto fields(auto& self) { return std::tie(self.inode); }
};

// Close these files now, unless they are in use.
struct Vacate {
  std::vector<InodeId> inodes;

  static auto fields(auto& self) { return std::tie(self.inodes); }
};

// Confirm that every working path shows a LUN of at least this size, and use none that shows less.
struct Measure {
  std::uint64_t size_bytes = 0;
  static auto fields(auto& self) { return std::tie(self.size_bytes); }
};

// Commit and flush everything. Decline unless the volume is file-redirected and, except on the
// coordinator's node, the last direct write has ended.
struct Settle {
  static auto fields(auto&) { return std::tie(); }
};

using Wish = std::variant<Recall, Forget, Probe, Shed, Deleted, Grown, CatchUp, Retry, Measure,
                          Settle, Vacate>;

// Meeting a demand twice does no harm.
struct Demand {
  std::uint64_t id = 0;
  Wish wish;
  static auto fields(auto& self) { return std::tie(self.id, self.wish); }
};

using FromCoordinator = std::variant<Welcome, Reply, Demand>;

Bytes to_frame(const FromNode& message);
Bytes to_frame(const FromCoordinator& message);
// Nothing if there is no frame, or a malformed one. Either ends the stream.
std::optional<FromNode> from_node(const std::optional<Bytes>& frame);
std::optional<FromCoordinator> from_coordinator(const std::optional<Bytes>& frame);

}  // namespace covol::msg
