// What a node may ask of the coordinator. Each operation names its Response. These are encoded with
// base/codec.h: add members, and operations, only at the end.
#pragma once

#include <variant>
#include <vector>

#include "format/file_types.h"
#include "protocol/locks.h"

namespace covol::op {

inline constexpr std::size_t kMaxExtentsPerCommit = 512;
inline constexpr std::size_t kMaxRangesPerReturn = 512;
inline constexpr std::size_t kMaxExtentsPerReply = 4096;
inline constexpr std::size_t kMaxEntriesPerReply = 128;
inline constexpr std::size_t kMaxPathsPerRequest = 256;
inline constexpr std::size_t kMaxRecordBytes = kMiB;
inline constexpr std::size_t kMaxRedirectedBytes = 32 * kMiB;

struct Done {
  static auto fields(auto&) { return std::tie(); }
};

// --- Questions

struct Lookup {
  using Response = InodeId;  // Zero if there is no such name.
  InodeId directory{};
  std::string name;
  static auto fields(auto& self) { return std::tie(self.directory, self.name); }
};

// With the uncommitted writes of every node but the asker.
struct GetAttributes {
  using Response = Attributes;
  InodeId inode{};
  bool follow = false;  // From now until Close, tell the asker whenever the open file grows.
  static auto fields(auto& self) { return std::tie(self.inode, self.follow); }
};

struct ReadSymlink {
  using Response = std::string;
  InodeId inode{};
  static auto fields(auto& self) { return std::tie(self.inode); }
};

struct List {
  using Response = std::vector<DirectoryEntry>;
  InodeId directory{};
  std::uint64_t cookie = 0;
  static auto fields(auto& self) { return std::tie(self.directory, self.cookie); }
};

struct GetSpace {
  using Response = SpaceUsage;
  static auto fields(auto&) { return std::tie(); }
};

// Fails with kNoSpace if the holes among these blocks are more than the volume can free; or, with
// no blocks, if the catalog has no room for more rows.
struct CheckRoom {
  using Response = Done;
  InodeId inode{};
  Range blocks;
  static auto fields(auto& self) { return std::tie(self.inode, self.blocks); }
};

// Has every writer commit first.
struct GetExtents {
  using Response = std::vector<Extent>;
  InodeId inode{};
  std::uint64_t first_block = 0;
  static auto fields(auto& self) { return std::tie(self.inode, self.first_block); }
};

struct ReadRecord {
  using Response = StoredRecord;
  std::string key;
  static auto fields(auto& self) { return std::tie(self.key); }
};

struct GetXattrs {
  using Response = std::vector<Xattr>;
  InodeId inode{};
  static auto fields(auto& self) { return std::tie(self.inode); }
};

struct FindPaths {
  using Response = std::vector<std::string>;  // One for each inode; empty if none was found.
  std::vector<InodeId> inodes;
  static auto fields(auto& self) { return std::tie(self.inodes); }
};

// --- Grants

// A shared grant goes only with others of its kind. It allows what can_share() allows, uncached.
enum class Access : std::uint8_t { kRead, kWrite, kShared };

// Whether reading or writing these bytes, which `extents` describe, is safe while other nodes do
// the same. No block may move and the size may not change. A reserved block may have been written
// by another node, so it can only be written whole.
bool can_share(Access access, Range bytes, std::uint64_t size_bytes,
               const std::vector<Extent>& extents);

struct Grant {
  Access access = Access::kRead;
  Range blocks;
  Range mapped;  // The part of `blocks` that `extents` describes completely.
  std::vector<Extent> extents;
  std::uint64_t size_bytes = 0;  // As committed.
  bool followed = false;         // Growth must be announced.
  bool privileged = false;       // If not, it does not become so before every grant is recalled.
  // The written blocks in `mapped` that other files may have too. They are replaced, and never
  // overwritten. Not told with a read grant.
  std::vector<Range> copy_on_write;
  static auto fields(auto& self) {
    return std::tie(self.access, self.blocks, self.mapped, self.extents, self.size_bytes,
                    self.followed, self.privileged, self.copy_on_write);
  }
};

// The grant that it takes to use some bytes of a file that is at least `size_bytes` long. Bytes
// past that bring the whole tail with them: only a holder of the tail can know, or move, the end.
constexpr Range blocks_needed(std::uint64_t offset, std::uint64_t length_bytes,
                              std::uint64_t size_bytes) {
  if (length_bytes == 0) return {};
  if (offset + length_bytes > size_bytes) {
    return Range::from(std::min(offset, size_bytes) / kBlockBytes);
  }
  return {offset / kBlockBytes, blocks_for(offset + length_bytes)};
}

// Keeps the file in being until Close. Recalls the blocks needed, and grants as much around them as
// nobody else holds. With no length, nothing is recalled.
struct Acquire {
  using Response = Grant;
  InodeId inode{};
  Access access = Access::kRead;
  std::uint64_t offset = 0;
  std::uint64_t length_bytes = 0;
  std::uint64_t map_from_block = 0;  // Where the asker's knowledge of the extents gives out.
  bool may_share = false;            // A shared grant will do, if it allows this access.
  static auto fields(auto& self) {
    return std::tie(self.inode, self.access, self.offset, self.length_bytes, self.map_from_block,
                    self.may_share);
  }
};

// Has the coordinator recall the asker's shared grants.
struct StopSharing {
  using Response = Done;
  InodeId inode{};
  static auto fields(auto& self) { return std::tie(self.inode); }
};

// Has every other writer flush and commit.
struct SyncWriters {
  using Response = Done;
  InodeId inode{};
  static auto fields(auto& self) { return std::tie(self.inode); }
};

// Tells the nodes that follow the file's size, before the write that raised it returns.
struct AnnounceSize {
  using Response = bool;  // Whether any still do.
  InodeId inode{};
  std::uint64_t size_bytes = 0;
  static auto fields(auto& self) { return std::tie(self.inode, self.size_bytes); }
};

// --- Locks. They live in the coordinator's memory, and are reclaimed like grants.

// Replaces what one owner holds in a file with more. For less, see msg::Unlocked.
struct Lock {
  using Response = bool;  // False, with nothing changed, if another owner is in the way.
  InodeId inode{};
  OwnedLocks wanted;
  bool waits = false;  // If so, send a Retry when something in the file is unlocked.
  static auto fields(auto& self) { return std::tie(self.inode, self.wanted, self.waits); }
};

struct FindConflict {
  using Response = std::optional<HeldLock>;
  InodeId inode{};
  FileLock lock;
  static auto fields(auto& self) { return std::tie(self.inode, self.lock); }
};

struct GetHolders {
  using Response = FileHolders;
  InodeId inode{};
  static auto fields(auto& self) { return std::tie(self.inode); }
};

// --- Changes. Each takes effect once, however often it is sent.

struct Created {
  Attributes attributes;
  bool granted = false;  // The asker has the file open, with a write grant on all of it.
  static auto fields(auto& self) { return std::tie(self.attributes, self.granted); }
};

struct Create {
  using Response = Created;
  static constexpr bool kIsChange = true;
  InodeId directory{};
  std::string name;
  NewInode inode;
  bool open = false;
  static auto fields(auto& self) {
    return std::tie(self.directory, self.name, self.inode, self.open);
  }
};

struct Link {
  using Response = Attributes;
  static constexpr bool kIsChange = true;
  InodeId inode{};
  InodeId directory{};
  std::string name;
  static auto fields(auto& self) { return std::tie(self.inode, self.directory, self.name); }
};

struct Remove {
  using Response = Done;
  static constexpr bool kIsChange = true;
  InodeId directory{};
  std::string name;
  bool is_directory = false;
  std::vector<InodeId> guessed;  // Where the name probably leads. It saves an attempt.
  static auto fields(auto& self) {
    return std::tie(self.directory, self.name, self.is_directory, self.guessed);
  }
};

struct Rename {
  using Response = Done;
  static constexpr bool kIsChange = true;
  InodeId from_directory{};
  std::string from_name;
  InodeId to_directory{};
  std::string to_name;
  RenameMode mode = RenameMode::kReplace;
  std::vector<InodeId> guessed;  // As in Remove.
  static auto fields(auto& self) {
    return std::tie(self.from_directory, self.from_name, self.to_directory, self.to_name, self.mode,
                    self.guessed);
  }
};

// A size may only shrink here (else kConflict): growing a file is a write.
struct ChangeAttributes {
  using Response = Attributes;
  static constexpr bool kIsChange = true;
  InodeId inode{};
  AttributeChange change;
  static auto fields(auto& self) { return std::tie(self.inode, self.change); }
};

struct ChangeXattr {
  using Response = Done;
  static constexpr bool kIsChange = true;
  InodeId inode{};
  XattrChange change;
  static auto fields(auto& self) { return std::tie(self.inode, self.change); }
};

// Records where another node's redirected append went. It is committed with the append.
struct Receipt {
  Incarnation sender{};
  std::uint64_t request = 0;
  std::uint64_t oldest_pending = 0;
  std::uint64_t offset = 0;
  static auto fields(auto& self) {
    return std::tie(self.sender, self.request, self.oldest_pending, self.offset);
  }
};

// Replaces parts of a file's map, and frees the blocks that drop out of it. New blocks come from
// the sender's pool. It has flushed their data, and has no I/O left on the old ones.
struct Commit {
  using Response = Done;
  static constexpr bool kIsChange = true;
  InodeId inode{};
  std::vector<Extent> extents;
  std::uint64_t size_bytes = 0;  // The file is at least this long.
  std::optional<FileTime> modified;
  std::vector<Receipt> receipts;
  std::vector<Range> holes;  // They count towards kMaxExtentsPerCommit.
  static auto fields(auto& self) {
    return std::tie(self.inode, self.extents, self.size_bytes, self.modified, self.receipts,
                    self.holes);
  }
};

// Adds blocks to the sender's pool; perhaps fewer than wanted. If the volume is full, an urgent
// request has every pool recalled before it fails with kNoSpace.
struct Refill {
  using Response = std::vector<Range>;
  static constexpr bool kIsChange = true;
  std::uint64_t wanted_blocks = 0;
  bool urgent = false;
  static auto fields(auto& self) { return std::tie(self.wanted_blocks, self.urgent); }
};

struct ReturnSpace {
  using Response = Done;
  static constexpr bool kIsChange = true;
  std::vector<Range> blocks;
  static auto fields(auto& self) { return std::tie(self.blocks); }
};

// Frees a bounded part of the sender's pool, for a process that does not know what is in it.
struct DissolvePool {
  using Response = bool;  // Whether the pool is empty.
  static constexpr bool kIsChange = true;
  static auto fields(auto&) { return std::tie(); }
};

struct WriteRecord {
  using Response = Done;
  static constexpr bool kIsChange = true;
  std::string key;
  std::uint64_t expected_version = 0;
  Bytes value;
  static auto fields(auto& self) { return std::tie(self.key, self.expected_version, self.value); }
};

// Makes blocks of `to` the same as blocks of `from`, and grows it to their end. It does a bounded
// start of them, and none that reaches past the end of `from`. kConflict: `to` ends before them,
// in the middle of a block.
struct ShareBlocks {
  struct Response {
    std::uint64_t blocks = 0;
    bool followed = false;  // The growth must be announced.

    static auto fields(auto& self) { return std::tie(self.blocks, self.followed); }
  };
  static constexpr bool kIsChange = true;
  InodeId from{};
  std::uint64_t from_block = 0;
  InodeId to{};
  std::uint64_t to_block = 0;
  std::uint64_t blocks = 0;

  static auto fields(auto& self) {
    return std::tie(self.from, self.from_block, self.to, self.to_block, self.blocks);
  }
};

// Client explains this and the next six.
struct Clone {
  using Response = Done;
  static constexpr bool kIsChange = true;
  InodeId source{};
  InodeId directory{};
  std::string name;
  CopyToken token{};

  static auto fields(auto& self) {
    return std::tie(self.source, self.directory, self.name, self.token);
  }
};

struct CreateSnapshot {
  using Response = Done;
  static constexpr bool kIsChange = true;
  std::string name;
  std::vector<std::string> path;
  CopyToken token{};

  static auto fields(auto& self) { return std::tie(self.name, self.path, self.token); }
};

struct RestoreSnapshot {
  using Response = Done;
  static constexpr bool kIsChange = true;
  std::string name;
  std::vector<std::string> path;
  CopyToken token{};

  static auto fields(auto& self) { return std::tie(self.name, self.path, self.token); }
};

struct DeleteSnapshot {
  using Response = Done;
  static constexpr bool kIsChange = true;
  std::string name;

  static auto fields(auto& self) { return std::tie(self.name); }
};

struct ListSnapshots {
  using Response = std::vector<Snapshot>;

  static auto fields(auto&) { return std::tie(); }
};

struct MeasureSnapshot {
  using Response = SnapshotUsage;
  InodeId root{};

  static auto fields(auto& self) { return std::tie(self.root); }
};

struct WatchCopy {
  using Response = std::optional<CopyProgress>;
  CopyToken token{};
  bool abandon = false;

  static auto fields(auto& self) { return std::tie(self.token, self.abandon); }
};

// Has the coordinator give its role to `successor`, unless the epoch is over already.
struct HandOver {
  using Response = Done;
  Epoch epoch{};
  NodeId successor{};
  static auto fields(auto& self) { return std::tie(self.epoch, self.successor); }
};

// Adds to the free space what the LUN has grown by, if every node confirms that.
struct GrowVolume {
  using Response = VolumeGrowth;
  static constexpr bool kIsChange = true;
  static auto fields(auto&) { return std::tie(); }
};

// Sends msg::Settle to every node.
struct SettleVolume {
  using Response = std::vector<NodeId>;  // Those that declined, or did not answer.
  static auto fields(auto&) { return std::tie(); }
};

// --- File redirection: work for the client on the coordinator's node. A change is durable before
// it is answered.

struct ReadFile {
  using Response = Bytes;
  InodeId inode{};
  std::uint64_t offset = 0;
  std::uint64_t length_bytes = 0;
  static auto fields(auto& self) { return std::tie(self.inode, self.offset, self.length_bytes); }
};

struct WriteFile {
  using Response = std::uint64_t;  // The offset.
  static constexpr bool kIsChange = true;
  InodeId inode{};
  std::optional<std::uint64_t> offset;  // None to append.
  Bytes data;
  static auto fields(auto& self) { return std::tie(self.inode, self.offset, self.data); }
};

struct GrowFile {
  using Response = bool;  // False if it is that long already.
  static constexpr bool kIsChange = true;
  InodeId inode{};
  std::uint64_t size_bytes = 0;
  static auto fields(auto& self) { return std::tie(self.inode, self.size_bytes); }
};

struct ChangeSpace {
  using Response = Done;
  static constexpr bool kIsChange = true;
  InodeId inode{};
  SpaceChange change;
  static auto fields(auto& self) { return std::tie(self.inode, self.change); }
};

using FileWork = std::variant<ReadFile, WriteFile, GrowFile, ChangeSpace>;

// For the client that does such work: has this append been made?
struct FindReceipt {
  using Response = std::optional<std::uint64_t>;  // Its offset.
  Incarnation sender{};
  std::uint64_t request = 0;
  static auto fields(auto& self) { return std::tie(self.sender, self.request); }
};

using Operation =
    std::variant<Lookup, GetAttributes, ReadSymlink, List, GetSpace, GetExtents, ReadRecord,
                 Acquire, SyncWriters, AnnounceSize, Create, Link, Remove, Rename, ChangeAttributes,
                 Commit, Refill, ReturnSpace, WriteRecord, HandOver, ReadFile, WriteFile, GrowFile,
                 FindReceipt, GetXattrs, ChangeXattr, Lock, FindConflict, GetHolders, ChangeSpace,
                 CheckRoom, StopSharing, FindPaths, GrowVolume, SettleVolume, ShareBlocks, Clone,
                 CreateSnapshot, RestoreSnapshot, DeleteSnapshot, ListSnapshots, MeasureSnapshot,
                 WatchCopy, DissolvePool>;

}  // namespace covol::op
