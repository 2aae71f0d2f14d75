#include "frontend/fuse/translate.h"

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

std::uint32_t set_id_bits(const Attributes& attributes) {
  if (!attributes.is(kTypeRegular)) return 0;
  const bool group_executes = (attributes.mode & S_IXGRP) != 0;
  return attributes.mode & (group_executes ? S_ISUID | S_ISGID : S_ISUID);
}

}  // namespace covol::fuse
