#include "frontend/fuse/translate.h"

#include <unistd.h>

#include <array>
#include <cstdio>

namespace covol::fuse {
namespace {

constexpr std::uint64_t kStatBlockBytes = 512;

timespec to_timespec(FileTime time) { return {time.seconds, time.nanoseconds}; }

FileTime to_file_time(timespec time) {
  return {time.tv_sec, static_cast<std::uint32_t>(time.tv_nsec)};
}

}  // namespace

struct stat to_stat(const Attributes& attributes) {
  struct stat status{};
  status.st_ino = raw(attributes.inode);
  status.st_mode = attributes.mode;
  status.st_nlink = attributes.links;
  status.st_uid = attributes.uid;
  status.st_gid = attributes.gid;
  status.st_rdev = attributes.device;
  status.st_size = static_cast<off_t>(attributes.size_bytes);
  status.st_blksize = kBlockBytes;
  status.st_blocks = static_cast<blkcnt_t>(attributes.blocks * (kBlockBytes / kStatBlockBytes));
  status.st_atim = to_timespec(attributes.accessed);
  status.st_mtim = to_timespec(attributes.modified);
  status.st_ctim = to_timespec(attributes.changed);
  return status;
}

fuse_entry_param to_entry(const Attributes& attributes) {
  return {.ino = raw(attributes.inode), .attr = to_stat(attributes)};
}

struct statvfs to_statvfs(const SpaceUsage& usage) {
  struct statvfs status{};
  status.f_bsize = status.f_frsize = kBlockBytes;
  status.f_blocks = usage.size_bytes / kBlockBytes;
  status.f_bfree = status.f_bavail = usage.free_bytes / kBlockBytes;
  // Inodes are limited by space alone.
  status.f_ffree = status.f_favail = status.f_bfree;
  status.f_files = usage.inodes + status.f_ffree;
  status.f_namemax = kMaxNameBytes;
  return status;
}

AttributeChange to_change(const struct stat& values, int to_set, WallTime now) {
  const auto has = [to_set](int bit) { return (to_set & bit) != 0; };
  AttributeChange change;
  if (has(FUSE_SET_ATTR_MODE)) change.permissions = values.st_mode & kPermissionBits;
  if (has(FUSE_SET_ATTR_UID)) change.uid = values.st_uid;
  if (has(FUSE_SET_ATTR_GID)) change.gid = values.st_gid;
  if (has(FUSE_SET_ATTR_SIZE)) change.size_bytes = values.st_size;
  if (has(FUSE_SET_ATTR_ATIME)) change.accessed = to_file_time(values.st_atim);
  if (has(FUSE_SET_ATTR_MTIME)) change.modified = to_file_time(values.st_mtim);
  if (has(FUSE_SET_ATTR_ATIME_NOW)) change.accessed = FileTime::from(now);
  if (has(FUSE_SET_ATTR_MTIME_NOW)) change.modified = FileTime::from(now);
  return change;
}

std::optional<RenameMode> to_rename_mode(unsigned flags) {
  switch (flags) {
    case 0:
      return RenameMode::kReplace;
    case RENAME_NOREPLACE:
      return RenameMode::kNoReplace;
    case RENAME_EXCHANGE:
      return RenameMode::kExchange;
    default:
      return std::nullopt;
  }
}

OpenMode to_open_mode(int flags) {
  return {.writable = (flags & O_ACCMODE) != O_RDONLY,
          .cached = (flags & (O_DIRECT | O_APPEND)) == 0,
          // The kernel answers an asynchronous read past its own idea of the size by itself.
          .follows_size = (flags & O_DIRECT) != 0 && (flags & O_ACCMODE) != O_WRONLY};
}

std::optional<SpaceChange> to_space_change(int mode, off_t offset, off_t length) {
  SpaceChange change{.offset = static_cast<std::uint64_t>(offset),
                     .length_bytes = static_cast<std::uint64_t>(length),
                     .keep_size = (mode & FALLOC_FL_KEEP_SIZE) != 0};
  switch (mode & ~FALLOC_FL_KEEP_SIZE) {
    case 0:
      return change;
    case FALLOC_FL_ZERO_RANGE:
      change.kind = SpaceChange::Kind::kZero;
      return change;
    case FALLOC_FL_PUNCH_HOLE:
      change.kind = SpaceChange::Kind::kPunch;
      return change;
    default:
      return std::nullopt;
  }
}

bool is_acl(std::string_view xattr_name) {
  return xattr_name == "system.posix_acl_access" || xattr_name == "system.posix_acl_default";
}

bool is_known_xattr(std::string_view name) {
  return name.starts_with("user.") || name.starts_with("trusted.") ||
         name.starts_with("security.") || is_acl(name);
}

std::optional<LockType> to_lock_type(const struct flock& lock) {
  if (lock.l_type == F_UNLCK) return std::nullopt;
  return lock.l_type == F_RDLCK ? LockType::kShared : LockType::kExclusive;
}

// The very last byte that a file could have counts as the one before it.
Range to_bytes(const struct flock& lock) {
  const auto start = std::min<std::uint64_t>(lock.l_start, Range::kNoEnd - 1);
  if (lock.l_len == 0) return Range::from(start);
  return Range{start, start + lock.l_len}.clipped_to(Range::all());
}

struct flock to_flock(const std::optional<HeldLock>& held, NodeId self) {
  struct flock answer{};
  answer.l_type = F_UNLCK;
  if (!held) return answer;
  const FileLock& lock = held->lock;
  answer.l_type = lock.type == LockType::kShared ? F_RDLCK : F_WRLCK;
  answer.l_start = static_cast<off_t>(lock.bytes.begin);
  answer.l_len = lock.bytes.end == Range::kNoEnd ? 0 : static_cast<off_t>(lock.bytes.size());
  answer.l_pid = held->node == self ? static_cast<pid_t>(lock.process.id) : 0;
  return answer;
}

// Unlike a process's status, its name is read without touching its memory, so this cannot block.
Process describe_process(pid_t id) {
  Process process{.id = static_cast<std::uint32_t>(id)};
  const int fd = open(("/proc/" + std::to_string(id) + "/comm").c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return process;
  std::array<char, 64> line{};
  const ssize_t bytes = read(fd, line.data(), line.size());
  close(fd);
  if (bytes > 0) process.name.assign(line.data(), bytes - 1);
  return process;
}

}  // namespace covol::fuse
