// From libfuse's callbacks, whose arguments last only for the call, to tasks that own theirs.
#include <linux/fuse.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/uio.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cstring>

#include "frontend/fuse/operations.h"
#include "frontend/fuse/translate.h"

namespace covol::fuse {
namespace {

static_assert(raw(kRootInode) == FUSE_ROOT_ID);

// How often a request that is held back sees whether it may start, or has been interrupted.
constexpr Duration kHoldInterval = std::chrono::milliseconds(20);

Operations& owner_of(fuse_req_t request) {
  return *static_cast<Operations*>(fuse_req_userdata(request));
}

// Directories have no handles of ours.
std::optional<HandleId> handle_of(const fuse_file_info* file) {
  if (file == nullptr || file->fh == 0) return std::nullopt;
  return HandleId{file->fh};
}

NewInode new_inode(fuse_req_t request, mode_t mode, dev_t device = 0, std::string target = {}) {
  const fuse_ctx& caller = *fuse_req_ctx(request);
  return {mode, caller.uid, caller.gid, device, std::move(target), caller.umask};
}

void negotiate(void* /*self*/, fuse_conn_info* connection) {
  // AUTO_INVAL_DATA makes the kernel ask for attributes before each cached read, which the client
  // relies on. Truncating at open and clearing set-id bits are left to the kernel.
  connection->want =
      connection->capable & (FUSE_CAP_ASYNC_READ | FUSE_CAP_ASYNC_DIO | FUSE_CAP_AUTO_INVAL_DATA |
                             FUSE_CAP_PARALLEL_DIROPS | FUSE_CAP_POSIX_ACL | FUSE_CAP_DONT_MASK |
                             FUSE_CAP_POSIX_LOCKS | FUSE_CAP_FLOCK_LOCKS);
  connection->max_write = std::min<unsigned>(connection->max_write, kMaxTransferBytes);
  connection->max_background = Operations::kMaxBackground;
}

// XFS_IOC_DIOINFO. Any alignment works here, but where a read of one byte does, QEMU takes it that
// writes must be padded to 4 KiB, unless this tells it better.
struct DirectIoLimits {
  std::uint32_t memory_alignment = 512;
  std::uint32_t smallest_bytes = 512;
  std::uint32_t largest_bytes = kGiB;
};
constexpr unsigned kGetDirectIoLimits = _IOR('X', 30, DirectIoLimits);

// libfuse does not pass this flag on.
bool asks_to_clear_set_id(const BufferPool::Storage& request) {
  fuse_write_in arguments{};
  std::memcpy(&arguments, &request[sizeof(fuse_in_header)], sizeof arguments);
  return (arguments.write_flags & FUSE_WRITE_KILL_SUIDGID) != 0;
}

}  // namespace

template <auto Method, typename... Arguments>
void Operations::spawn(fuse_req_t request, Arguments... arguments) {
  spawn_on<Method>(std::nullopt, request, std::move(arguments)...);
}

template <auto Method, typename... Arguments>
void Operations::spawn_change(fuse_req_t request, Arguments... arguments) {
  spawn<Method>(request, std::move(arguments)..., owner_of(request).dispatching_);
}

template <auto Method, typename... Arguments>
void Operations::spawn_on(std::optional<HandleId> handle, fuse_req_t request,
                          Arguments... arguments) {
  Operations& self = owner_of(request);
  Task<> work = (self.*Method)(request, std::move(arguments)...);
  if (self.client_.paused(handle)) {
    self.gate_.spawn(self.hold(request, handle, std::move(work)));
  } else {
    self.gate_.spawn(std::move(work));
  }
}

template <auto Method, typename... Arguments>
void Operations::spawn_even_if_paused(fuse_req_t request, Arguments... arguments) {
  Operations& self = owner_of(request);
  self.gate_.spawn((self.*Method)(request, std::move(arguments)...));
}

Task<> Operations::hold(fuse_req_t request, std::optional<HandleId> handle, Task<> work) {
  {
    const Interrupts::Wait wait(interrupts_, request);
    while (!wait.interrupted() && client_.paused(handle)) co_await sleep(loop_, kHoldInterval);
    if (wait.interrupted()) co_return;
  }
  co_await work;
}

ByteSpan Operations::request_buffer() {
  if (!request_) request_ = buffers_.take();
  return *request_;
}

void Operations::dispatch(fuse_session& session, std::size_t request_bytes) {
  const ByteView bytes = ByteView(*request_).first(request_bytes);
  dispatching_ = call_of(bytes);
  unanswered_.add(bytes);
  if (inheriting_) undo_inherited_open(dispatching_);
  const fuse_buf request{.size = request_bytes, .mem = request_->data()};
  fuse_session_process_buf(&session, &request);
}

fuse_lowlevel_ops Operations::table() {
  fuse_lowlevel_ops table{};
  table.init = &negotiate;
  table.statfs = [](fuse_req_t request, fuse_ino_t) {
    spawn_even_if_paused<&Operations::space>(request);
  };
  table.forget = [](fuse_req_t request, fuse_ino_t inode, std::uint64_t) {
    owner_of(request).others_last_seen_.erase(InodeId{inode});
    fuse_reply_none(request);
  };
  table.getattr = [](fuse_req_t request, fuse_ino_t inode, fuse_file_info* file) {
    if (InodeId{inode} == kRootInode) {
      spawn_even_if_paused<&Operations::get_attributes>(request, kRootInode, std::nullopt);
    } else {
      spawn_on<&Operations::get_attributes>(handle_of(file), request, InodeId{inode},
                                            handle_of(file));
    }
  };
  table.setattr = [](fuse_req_t request, fuse_ino_t inode, struct stat* values, int to_set,
                     fuse_file_info* file) {
    spawn_on<&Operations::set_attributes>(handle_of(file), request, InodeId{inode}, handle_of(file),
                                          *values, to_set, owner_of(request).dispatching_);
  };
  table.readlink = [](fuse_req_t request, fuse_ino_t inode) {
    spawn<&Operations::read_symlink>(request, InodeId{inode});
  };
  add_name_handlers(table);
  add_file_handlers(table);
  add_xattr_handlers(table);
  add_space_handlers(table);
  add_lock_handlers(table);
  return table;
}

void Operations::add_name_handlers(fuse_lowlevel_ops& table) {
  table.lookup = [](fuse_req_t request, fuse_ino_t parent, const char* name) {
    spawn<&Operations::lookup>(request, InodeId{parent}, name);
  };
  table.mknod = [](fuse_req_t request, fuse_ino_t parent, const char* name, mode_t mode,
                   dev_t device) {
    spawn_change<&Operations::make>(request, InodeId{parent}, name,
                                    new_inode(request, mode, device));
  };
  table.mkdir = [](fuse_req_t request, fuse_ino_t parent, const char* name, mode_t mode) {
    spawn_change<&Operations::make>(request, InodeId{parent}, name,
                                    new_inode(request, S_IFDIR | mode));
  };
  table.symlink = [](fuse_req_t request, const char* target, fuse_ino_t parent, const char* name) {
    spawn_change<&Operations::make>(request, InodeId{parent}, name,
                                    new_inode(request, S_IFLNK | ACCESSPERMS, 0, target));
  };
  table.link = [](fuse_req_t request, fuse_ino_t inode, fuse_ino_t parent, const char* name) {
    spawn_change<&Operations::link>(request, InodeId{inode}, InodeId{parent}, name);
  };
  table.unlink = [](fuse_req_t request, fuse_ino_t parent, const char* name) {
    spawn_change<&Operations::unlink>(request, InodeId{parent}, name);
  };
  table.rmdir = [](fuse_req_t request, fuse_ino_t parent, const char* name) {
    spawn_change<&Operations::remove_directory>(request, InodeId{parent}, name);
  };
  table.rename = [](fuse_req_t request, fuse_ino_t from, const char* from_name, fuse_ino_t to,
                    const char* to_name, unsigned flags) {
    spawn_change<&Operations::rename>(request, InodeId{from}, from_name, InodeId{to}, to_name,
                                      flags);
  };
  table.readdir = [](fuse_req_t request, fuse_ino_t inode, std::size_t bytes, off_t cookie,
                     fuse_file_info*) {
    spawn<&Operations::list>(request, InodeId{inode}, bytes, cookie);
  };
  // Changes of names are durable when they return.
  table.fsyncdir = [](fuse_req_t request, fuse_ino_t, int, fuse_file_info*) {
    fuse_reply_err(request, 0);
  };
}

void Operations::add_file_handlers(fuse_lowlevel_ops& table) {
  table.open = [](fuse_req_t request, fuse_ino_t inode, fuse_file_info* file) {
    spawn_change<&Operations::open>(request, InodeId{inode}, file->flags);
  };
  table.create = [](fuse_req_t request, fuse_ino_t parent, const char* name, mode_t mode,
                    fuse_file_info* file) {
    spawn_change<&Operations::create>(request, InodeId{parent}, name, new_inode(request, mode),
                                      file->flags);
  };
  table.read = [](fuse_req_t request, fuse_ino_t, std::size_t bytes, off_t offset,
                  fuse_file_info* file) {
    spawn_on<&Operations::read>(handle_of(file), request, HandleId{file->fh}, offset, bytes);
  };
  table.write = [](fuse_req_t request, fuse_ino_t inode, const char* data, std::size_t bytes,
                   off_t offset, fuse_file_info* file) {
    BufferPool::Buffer& buffer = owner_of(request).request_;
    const bool clears_set_id = asks_to_clear_set_id(*buffer) || fuse_req_ctx(request)->uid != 0;
    Write write{.inode = InodeId{inode},
                .handle = HandleId{file->fh},
                .offset = static_cast<std::uint64_t>(offset),
                .data = std::as_bytes(std::span(data, bytes)),
                .request = std::move(buffer),
                .flags = file->writepage != 0 ? 0 : file->flags,
                .from_mapping = file->writepage != 0,
                .clears_set_id = clears_set_id,
                .call = owner_of(request).dispatching_};
    if (file->writepage != 0) {  // Whoever set it off, these pages are not theirs alone to lose.
      spawn_even_if_paused<&Operations::write>(request, std::move(write));
    } else {
      spawn_on<&Operations::write>(handle_of(file), request, std::move(write));
    }
  };
  table.flush = [](fuse_req_t request, fuse_ino_t, fuse_file_info* file) {
    // Closing any descriptor ends its process's classic locks. A failure shows in the flush.
    [[maybe_unused]] const Result<LockOutcome> unlocked = owner_of(request).client_.unlock(
        HandleId{file->fh}, {LockFamily::kRecord, file->lock_owner}, Range::all());
    spawn_even_if_paused<&Operations::flush>(request, HandleId{file->fh});
  };
  table.fsync = [](fuse_req_t request, fuse_ino_t, int data_only, fuse_file_info* file) {
    spawn_on<&Operations::sync>(handle_of(file), request, HandleId{file->fh},
                                data_only != 0 ? SyncScope::kData : SyncScope::kDataAndTimes);
  };
  table.release = [](fuse_req_t request, fuse_ino_t, fuse_file_info* file) {
    owner_of(request).handles_.erase(HandleId{file->fh});
    owner_of(request).client_.close(HandleId{file->fh});
    fuse_reply_err(request, 0);
  };
}

void Operations::add_xattr_handlers(fuse_lowlevel_ops& table) {
  table.getxattr = [](fuse_req_t request, fuse_ino_t inode, const char* name, std::size_t room) {
    // The kernel asks this before each cached write.
    if (std::string_view(name) == kCapabilitiesXattr &&
        !owner_of(request).client_.may_be_privileged(InodeId{inode})) {
      fuse_reply_err(request, ENODATA);
    } else {
      spawn<&Operations::get_xattr>(request, InodeId{inode}, name, room);
    }
  };
  table.listxattr = [](fuse_req_t request, fuse_ino_t inode, std::size_t room) {
    spawn<&Operations::list_xattrs>(request, InodeId{inode}, room);
  };
  table.setxattr = [](fuse_req_t request, fuse_ino_t inode, const char* name, const char* value,
                      std::size_t bytes, int flags) {
    const ByteView data = std::as_bytes(std::span(value, bytes));
    XattrChange change{name, Bytes(data.begin(), data.end())};
    if ((flags & XATTR_CREATE) != 0) change.precondition = XattrChange::Precondition::kAbsent;
    if ((flags & XATTR_REPLACE) != 0) change.precondition = XattrChange::Precondition::kPresent;
    spawn_change<&Operations::change_xattr>(request, InodeId{inode}, std::move(change));
  };
  table.removexattr = [](fuse_req_t request, fuse_ino_t inode, const char* name) {
    spawn_change<&Operations::change_xattr>(request, InodeId{inode}, XattrChange{name});
  };
}

void Operations::add_space_handlers(fuse_lowlevel_ops& table) {
  table.fallocate = [](fuse_req_t request, fuse_ino_t, int mode, off_t offset, off_t length,
                       fuse_file_info* file) {
    if (const std::optional<SpaceChange> change = to_space_change(mode, offset, length)) {
      spawn_on<&Operations::change_space>(handle_of(file), request, HandleId{file->fh}, *change);
    } else {
      fuse_reply_err(request, EOPNOTSUPP);
    }
  };
  table.lseek = [](fuse_req_t request, fuse_ino_t, off_t offset, int whence, fuse_file_info* file) {
    spawn_on<&Operations::seek>(handle_of(file), request, HandleId{file->fh}, offset,
                                whence == SEEK_DATA);
  };
  table.copy_file_range = [](fuse_req_t request, fuse_ino_t, off_t from_offset,
                             fuse_file_info* from, fuse_ino_t, off_t to_offset, fuse_file_info* to,
                             std::size_t bytes, int) {
    const CopyRequest range{HandleId{from->fh}, static_cast<std::uint64_t>(from_offset),
                            HandleId{to->fh}, static_cast<std::uint64_t>(to_offset), bytes};
    spawn_on<&Operations::copy>(handle_of(to), request, range);
  };
  table.ioctl = [](fuse_req_t request, fuse_ino_t, unsigned command, void*, fuse_file_info*,
                   unsigned, const void*, std::size_t, std::size_t room) {
    const DirectIoLimits limits;
    if (command == kGetDirectIoLimits && room == sizeof limits) {
      fuse_reply_ioctl(request, 0, &limits, sizeof limits);
    } else {
      fuse_reply_err(request, ENOTTY);
    }
  };
}

void Operations::add_lock_handlers(fuse_lowlevel_ops& table) {
  table.getlk = [](fuse_req_t request, fuse_ino_t, fuse_file_info* file, struct flock* lock) {
    FileLock wanted{{LockFamily::kRecord, file->lock_owner},
                    to_lock_type(*lock).value_or(LockType::kShared),
                    to_bytes(*lock)};
    spawn_on<&Operations::find_conflict>(handle_of(file), request, HandleId{file->fh},
                                         std::move(wanted));
  };
  table.setlk = [](fuse_req_t request, fuse_ino_t, fuse_file_info* file, struct flock* lock,
                   int waits) {
    set_lock(request, HandleId{file->fh}, {LockFamily::kRecord, file->lock_owner},
             to_lock_type(*lock), to_bytes(*lock), lock->l_pid, waits != 0);
  };
  table.flock = [](fuse_req_t request, fuse_ino_t, fuse_file_info* file, int operation) {
    std::optional<LockType> type;
    if ((operation & LOCK_SH) != 0) type = LockType::kShared;
    if ((operation & LOCK_EX) != 0) type = LockType::kExclusive;
    set_lock(request, HandleId{file->fh}, {LockFamily::kWholeFile, file->lock_owner}, type,
             Range::all(), fuse_req_ctx(request)->pid, (operation & LOCK_NB) == 0);
  };
}

void Operations::set_lock(fuse_req_t request, HandleId handle, LockOwner owner,
                          std::optional<LockType> type, Range bytes, pid_t process, bool waits) {
  Operations& self = owner_of(request);
  if (!type) return self.reply_locked(request, self.client_.unlock(handle, owner, bytes));
  FileLock lock{owner, *type, bytes, describe_process(process)};
  if (waits) {
    spawn_even_if_paused<&Operations::wait_for_lock>(request, handle, std::move(lock));
  } else {
    spawn_on<&Operations::try_lock>(handle, request, handle, std::move(lock));
  }
}

fuse_custom_io Operations::device_io() {
  return {.writev = &write_to_device, .read = [](int fd, void* data, std::size_t bytes, void*) {
            return ::read(fd, data, bytes);
          }};
}

// Notifications come here too, from other threads; they answer no request.
ssize_t Operations::write_to_device(int fd, iovec* parts, int count, void* self) {
  const bool answers = static_cast<const fuse_out_header*>(parts[0].iov_base)->unique != 0;
  return answers ? static_cast<Operations*>(self)->answer(fd, parts, count)
                 : writev(fd, parts, count);
}

ssize_t Operations::answer(int fd, iovec* parts, int count) {
  const fuse_out_header header = *static_cast<const fuse_out_header*>(parts[0].iov_base);
  if (muted_) return header.len;
  if (extra_open_flags_ != 0) {  // libfuse 3.14 has no field for them.
    const iovec& body = parts[count - 1];
    std::byte* const at =
        static_cast<std::byte*>(body.iov_base) + body.iov_len - sizeof(fuse_open_out);
    fuse_open_out opened{};
    std::memcpy(&opened, at, sizeof opened);
    opened.open_flags |= extra_open_flags_;
    std::memcpy(at, &opened, sizeof opened);
  }
  const ssize_t written = writev(fd, parts, count);
  const int failure = errno;
  client_.finish_call(unanswered_.remove(header.unique));
  errno = failure;
  return written;
}

}  // namespace covol::fuse
