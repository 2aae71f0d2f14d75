// What a volume stores about files, as plain values.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>

#include "base/range_set.h"
#include "base/result.h"
#include "base/types.h"

namespace covol {

inline constexpr std::size_t kMaxNameBytes = 255;
inline constexpr std::size_t kMaxSymlinkBytes = 4095;
inline constexpr std::size_t kMaxXattrNameBytes = 255;
inline constexpr std::size_t kMaxXattrValueBytes = 64 * kKiB;
// Of one file: its names, each with a terminator, as Linux lists them; and its values.
inline constexpr std::size_t kMaxXattrListBytes = 64 * kKiB;
inline constexpr std::size_t kMaxXattrValuesBytes = 128 * kKiB;
inline constexpr std::uint64_t kMaxFileBytes = std::uint64_t{1} << 62;

// The bits of a mode, with Linux's values on every platform.
inline constexpr std::uint32_t kTypeBits = 0170000;
inline constexpr std::uint32_t kTypeDirectory = 0040000;
inline constexpr std::uint32_t kTypeRegular = 0100000;
inline constexpr std::uint32_t kTypeSymlink = 0120000;
inline constexpr std::uint32_t kPermissionBits = 07777;
inline constexpr std::uint32_t kSetUserId = 04000;
inline constexpr std::uint32_t kSetGroupId = 02000;

// A file with this attribute, or with a set-id bit, is privileged. A write takes that away.
inline constexpr const char* kCapabilitiesXattr = "security.capability";
// Set-group-id counts only if the group may execute the file.
constexpr std::uint32_t set_id_bits(std::uint32_t mode) {
  return mode & ((mode & 010) != 0 ? kSetUserId | kSetGroupId : kSetUserId);
}

// The inodes of snapshots have this bit in their numbers, and nothing about them can be changed.
inline constexpr std::uint64_t kSealedBit = std::uint64_t{1} << 46;
constexpr bool is_sealed(InodeId inode) { return (raw(inode) & kSealedBit) != 0; }

// The directory of snapshots. The root has it under this name, but does not list it.
inline constexpr InodeId kSnapshotsInode{kSealedBit};
inline constexpr const char* kSnapshotsName = ".snapshots";
// A directory with no name, for trees that are being built or taken apart.
inline constexpr InodeId kLimboInode{kSealedBit + 1};

// Wider than WallTime, since users may set a file's times to anything.
struct FileTime {
  std::int64_t seconds = 0;
  std::uint32_t nanoseconds = 0;

  static FileTime from(WallTime time) {
    const auto whole = std::chrono::floor<std::chrono::seconds>(time);
    return {whole.time_since_epoch().count(), static_cast<std::uint32_t>((time - whole).count())};
  }

  auto operator<=>(const FileTime&) const = default;
  static auto fields(auto& self) { return std::tie(self.seconds, self.nanoseconds); }
};

struct Attributes {
  InodeId inode{};
  std::uint32_t mode = 0;
  std::uint32_t links = 0;
  std::uint32_t uid = 0;
  std::uint32_t gid = 0;
  std::uint64_t device = 0;
  std::uint64_t size_bytes = 0;
  std::uint64_t blocks = 0;  // Of kBlockBytes: written or reserved.
  FileTime accessed;
  FileTime modified;
  FileTime changed;

  [[nodiscard]] bool is(std::uint32_t type) const { return (mode & kTypeBits) == type; }

  static auto fields(auto& self) {
    return std::tie(self.inode, self.mode, self.links, self.uid, self.gid, self.device,
                    self.size_bytes, self.blocks, self.accessed, self.modified, self.changed);
  }
};

// A file, directory, symbolic link or special file that is to be made.
struct NewInode {
  std::uint32_t mode = 0;  // With its type bits.
  std::uint32_t uid = 0;
  std::uint32_t gid = 0;
  std::uint64_t device = 0;
  std::string symlink_target;
  std::uint32_t umask = 0;  // Applies unless the directory has a default ACL.

  static auto fields(auto& self) {
    return std::tie(self.mode, self.uid, self.gid, self.device, self.symlink_target, self.umask);
  }
};

// An extended attribute. ACLs are among them, under Linux's names and in its encoding.
struct Xattr {
  std::string name;
  Bytes value;

  bool operator==(const Xattr&) const = default;
  static auto fields(auto& self) { return std::tie(self.name, self.value); }
};

struct XattrChange {
  enum class Precondition : std::uint8_t { kNone, kAbsent, kPresent };

  std::string name;
  std::optional<Bytes> value;  // None to remove it.
  Precondition precondition = Precondition::kNone;
  bool clears_set_group_id = false;  // If it sets an access ACL.

  static auto fields(auto& self) {
    return std::tie(self.name, self.value, self.precondition, self.clears_set_group_id);
  }
};

// The modes of fallocate().
struct SpaceChange {
  enum class Kind : std::uint8_t {
    kReserve,  // Gives the holes space of their own.
    kZero,     // Also makes all of it read as zeros.
    kPunch,    // Makes it read as zeros, and frees its whole blocks.
  };

  Kind kind = Kind::kReserve;
  std::uint64_t offset = 0;
  std::uint64_t length_bytes = 0;
  bool keep_size = false;  // If not, the file grows to the end of the range.

  static auto fields(auto& self) {
    return std::tie(self.kind, self.offset, self.length_bytes, self.keep_size);
  }
};

// Bytes of a file that are all data, or all known to be zeros.
struct Stretch {
  enum class Kind : std::uint8_t { kData, kReserved, kHole };

  Kind kind = Kind::kData;
  std::uint64_t length_bytes = 0;

  bool operator==(const Stretch&) const = default;
  static auto fields(auto& self) { return std::tie(self.kind, self.length_bytes); }
};

struct AttributeChange {
  std::optional<std::uint32_t> permissions;
  std::optional<std::uint32_t> uid;
  std::optional<std::uint32_t> gid;
  std::optional<std::uint64_t> size_bytes;
  std::optional<FileTime> accessed;
  std::optional<FileTime> modified;

  static auto fields(auto& self) {
    return std::tie(self.permissions, self.uid, self.gid, self.size_bytes, self.accessed,
                    self.modified);
  }
};

enum class RenameMode : std::uint8_t { kReplace, kNoReplace, kExchange };

struct DirectoryEntry {
  std::string name;
  InodeId inode{};
  std::uint32_t type = 0;    // The type bits of its mode.
  std::uint64_t cookie = 0;  // Resumes a listing after this entry, whatever changes meanwhile.

  static auto fields(auto& self) { return std::tie(self.name, self.inode, self.type, self.cookie); }
};

// Consecutive blocks of a file that are consecutive on the LUN.
struct Extent {
  std::uint64_t file_block = 0;
  std::uint64_t disk_block = 0;
  std::uint64_t blocks = 0;
  bool reserved = false;  // Not written yet: it reads as zeros, whatever the LUN holds.

  [[nodiscard]] Range in_file() const { return {file_block, file_block + blocks}; }
  [[nodiscard]] Range on_disk() const { return {disk_block, disk_block + blocks}; }
  // The part that lies within `window` of the file, which it must overlap.
  [[nodiscard]] Extent clipped_to(Range window) const {
    const Range kept = in_file().clipped_to(window);
    return {kept.begin, disk_block + (kept.begin - file_block), kept.size(), reserved};
  }
  [[nodiscard]] bool continues_with(const Extent& next) const {
    return in_file().end == next.file_block && on_disk().end == next.disk_block &&
           reserved == next.reserved;
  }

  bool operator==(const Extent&) const = default;
  static auto fields(auto& self) {
    return std::tie(self.file_block, self.disk_block, self.blocks, self.reserved);
  }
};

struct Snapshot {
  std::string name;
  std::vector<std::string> path;  // Of what it covers; empty for the whole volume.
  InodeId root{};
  FileTime created;

  static auto fields(auto& self) { return std::tie(self.name, self.path, self.root, self.created); }
};

struct SnapshotUsage {
  std::uint64_t files = 0;  // Regular ones.
  std::uint64_t data_bytes = 0;
  std::uint64_t exclusive_bytes = 0;  // What deleting it would free.

  static auto fields(auto& self) {
    return std::tie(self.files, self.data_bytes, self.exclusive_bytes);
  }
};

// Chosen by whoever starts a clone, snapshot or restore, so as to ask about it meanwhile.
enum class CopyToken : std::uint64_t {};

struct CopyProgress {
  std::uint64_t files = 0;  // Regular ones, found so far.
  std::uint64_t total_bytes = 0;
  std::uint64_t done_bytes = 0;

  static auto fields(auto& self) { return std::tie(self.files, self.total_bytes, self.done_bytes); }
};

struct SpaceUsage {
  std::uint64_t size_bytes = 0;
  std::uint64_t free_bytes = 0;  // Pools count as free.
  std::uint64_t inodes = 0;

  static auto fields(auto& self) { return std::tie(self.size_bytes, self.free_bytes, self.inodes); }
};

struct VolumeGrowth {
  std::uint64_t former_size_bytes = 0;
  std::uint64_t size_bytes = 0;
  std::vector<NodeId> laggards;  // They did not confirm the LUN's new size, so nothing was changed.

  static auto fields(auto& self) {
    return std::tie(self.former_size_bytes, self.size_bytes, self.laggards);
  }
};

// A value that the volume keeps for the cluster without looking into it.
struct StoredRecord {
  std::uint64_t version = 0;  // Zero if there is none. Each write adds one.
  Bytes value;

  static auto fields(auto& self) { return std::tie(self.version, self.value); }
};

// Whether a directory could have an entry of that name.
Status check_file_name(const std::string& name);

}  // namespace covol
