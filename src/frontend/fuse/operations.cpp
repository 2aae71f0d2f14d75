#include "frontend/fuse/operations.h"

#include "base/log.h"
#include "frontend/fuse/translate.h"

namespace covol::fuse {
namespace {

constexpr int kMaxCreateAttempts = 16;
// FOPEN_PARALLEL_DIRECT_WRITES, which the kernel headers of Debian 12's cross compilers lack.
constexpr std::uint32_t kParallelDirectWrites = 1U << 6;

// A directory that another node has removed is simply empty.
Error as_missing(Error error) {
  if (error.code == Errc::kStale) error.code = Errc::kNotFound;
  return error;
}

OpenMode kept_mode(int flags, CallId call) {
  OpenMode mode = to_open_mode(flags);
  mode.keeper = HandleKeeper::kMount;
  mode.call = call;
  return mode;
}

bool owner_may_open(const Attributes& file, std::uint32_t uid, int flags) {
  const bool reads = (flags & O_ACCMODE) != O_WRONLY;
  const bool writes = (flags & O_ACCMODE) != O_RDONLY || (flags & O_TRUNC) != 0;
  const std::uint32_t needed = (reads ? S_IRUSR : 0) | (writes ? S_IWUSR : 0);
  return file.is(kTypeRegular) && file.uid == uid && (file.mode & needed) == needed &&
         set_id_bits(file.mode) == 0;
}

}  // namespace

Operations::Operations(Loop& loop, Client& client, std::string volume_name)
    : loop_(loop),
      client_(client),
      volume_name_(std::move(volume_name)),
      interrupts_(loop),
      gate_(loop) {}

Task<> Operations::drain() {
  co_await gate_.drain();
  co_await interrupts_.stop();
}

void Operations::close_handles() {
  for (const HandleId handle : std::exchange(handles_, {})) client_.close(handle);
}

Task<> Operations::lookup(fuse_req_t request, InodeId directory, std::string name) {
  const Interrupts::Wait wait(interrupts_, request);
  Result<Attributes> found = co_await client_.lookup(directory, std::move(name));
  if (wait.interrupted()) co_return;
  if (!found.ok()) found = as_missing(found.error());
  reply_entry(request, found);
}

Task<> Operations::get_attributes(fuse_req_t request, InodeId inode,
                                  std::optional<HandleId> handle) {
  Task<Result<Attributes>> asking =
      handle ? client_.attributes(*handle) : client_.attributes(inode);
  const Interrupts::Wait wait(interrupts_, request);
  Result<Attributes> attributes = co_await asking;
  if (wait.interrupted()) co_return;
  const auto last_seen = others_last_seen_.find(inode);
  if (attributes.is(Errc::kStale) && last_seen != others_last_seen_.end()) {
    attributes = last_seen->second;
    attributes->links = 0;
  }
  reply_attributes(request, attributes);
}

Task<> Operations::set_attributes(fuse_req_t request, InodeId inode, std::optional<HandleId> handle,
                                  struct stat values, int to_set, CallId call) {
  const AttributeChange change = to_change(values, to_set, loop_.wall_time());
  Task<Result<Attributes>> changing = handle ? client_.change_attributes(*handle, change, call)
                                             : client_.change_attributes(inode, change, call);
  const Result<Attributes> attributes = co_await changing;
  reply_attributes(request, attributes);
}

Task<> Operations::read_symlink(fuse_req_t request, InodeId inode) {
  const Interrupts::Wait wait(interrupts_, request);
  const Result<std::string> target = co_await client_.read_symlink(inode);
  if (wait.interrupted()) co_return;
  if (!target.ok()) co_return reply_error(request, target.error());
  fuse_reply_readlink(request, target->c_str());
}

Task<> Operations::make(fuse_req_t request, InodeId directory, std::string name, NewInode inode,
                        CallId call) {
  const Result<Attributes> made =
      co_await client_.create(directory, std::move(name), std::move(inode), call);
  reply_entry(request, made);
}

Task<> Operations::link(fuse_req_t request, InodeId inode, InodeId directory, std::string name,
                        CallId call) {
  const Result<Attributes> linked = co_await client_.link(inode, directory, std::move(name), call);
  reply_entry(request, linked);
}

Task<> Operations::unlink(fuse_req_t request, InodeId directory, std::string name, CallId call) {
  const Status status = co_await client_.unlink(directory, std::move(name), call);
  reply_status(request, status);
}

Task<> Operations::remove_directory(fuse_req_t request, InodeId directory, std::string name,
                                    CallId call) {
  const Status status = co_await client_.remove_directory(directory, std::move(name), call);
  reply_status(request, status);
}

Task<> Operations::rename(fuse_req_t request, InodeId from_directory, std::string from_name,
                          InodeId to_directory, std::string to_name, unsigned flags, CallId call) {
  const std::optional<RenameMode> mode = to_rename_mode(flags);
  if (!mode) co_return reply_error(request, {Errc::kInvalidArgument, "unknown rename flags"});
  const Status status = co_await client_.rename(from_directory, std::move(from_name), to_directory,
                                                std::move(to_name), *mode, call);
  reply_status(request, status);
}

Task<> Operations::list(fuse_req_t request, InodeId directory, std::size_t max_bytes,
                        std::uint64_t cookie) {
  const Interrupts::Wait wait(interrupts_, request);
  const Result<std::vector<DirectoryEntry>> entries = co_await client_.list(directory, cookie);
  if (wait.interrupted()) co_return;
  if (!entries.ok()) co_return reply_error(request, as_missing(entries.error()));
  const BufferPool::Buffer buffer = buffers_.take();
  const std::span reply(reinterpret_cast<char*>(buffer->data()),
                        std::min(max_bytes, buffer->size()));
  std::size_t used = 0;
  for (const DirectoryEntry& entry : *entries) {
    const struct stat status = to_stat({.inode = entry.inode, .mode = entry.type});
    const std::span room = reply.subspan(used);
    const std::size_t needed = fuse_add_direntry(request, room.data(), room.size(),
                                                 entry.name.c_str(), &status, entry.cookie);
    if (needed > room.size()) break;
    used += needed;
  }
  fuse_reply_buf(request, reply.data(), used);
}

Task<> Operations::space(fuse_req_t request) {
  const SpaceUsage usage = co_await client_.space();
  const struct statvfs status = to_statvfs(usage);
  fuse_reply_statfs(request, &status);
}

Task<> Operations::open(fuse_req_t request, InodeId inode, int flags, CallId call) {
  const Interrupts::Wait wait(interrupts_, request);
  const OpenMode mode = kept_mode(flags, call);
  const Result<OpenedFile> opened = co_await client_.open(inode, mode);
  if (wait.interrupted() && opened.ok()) client_.close(opened->handle);
  if (wait.interrupted()) co_return;
  if (!opened.ok()) co_return reply_error(request, opened.error());
  reply_opened(request, *opened, flags, nullptr);
}

Task<> Operations::create(fuse_req_t request, InodeId directory, std::string name, NewInode inode,
                          int flags, CallId call) {
  const OpenMode mode = kept_mode(flags, call);
  for (int attempt = 0; attempt < kMaxCreateAttempts; ++attempt) {
    Result<CreatedFile> file = co_await client_.create_and_open(directory, name, inode, mode);
    if (file.is(Errc::kExists) && (flags & O_EXCL) == 0) {
      file = co_await open_rival(directory, name, inode.uid, flags, mode);
      if (file.is(Errc::kNotFound) || file.is(Errc::kStale)) continue;  // It is gone again.
      if (file.is(Errc::kAccessDenied)) break;
    }
    if (!file.ok()) co_return reply_error(request, file.error());
    co_return reply_opened(request, file->opened, flags, &file->attributes);
  }
  // Makes the kernel look the name up again, and check the permissions itself. It does so once.
  fuse_reply_err(request, ESTALE);
}

// Opens a file that another node made first. The kernel checks no permissions on a file that it
// takes for new, so this gives kAccessDenied unless the case is plain.
Task<Result<CreatedFile>> Operations::open_rival(InodeId directory, std::string name,
                                                 std::uint32_t uid, int flags, OpenMode mode) {
  Result<Attributes> file = co_await client_.lookup(directory, std::move(name));
  if (!file.ok()) co_return file.error();
  if (!owner_may_open(*file, uid, flags)) co_return Error{Errc::kAccessDenied, "not the owner"};
  const Result<OpenedFile> opened = co_await client_.open(file->inode, mode);
  if (!opened.ok()) co_return opened.error();
  if ((flags & O_TRUNC) != 0) {
    const AttributeChange truncation{.size_bytes = 0};
    file = co_await client_.change_attributes(file->inode, truncation);
  }
  if (file.ok()) co_return CreatedFile{*file, *opened};
  client_.close(opened->handle);
  co_return file.error();
}

Task<> Operations::read(fuse_req_t request, HandleId handle, std::uint64_t offset,
                        std::size_t bytes) {
  const BufferPool::Buffer buffer = buffers_.take();
  INVARIANT(bytes <= buffer->size());
  const ByteSpan data = ByteSpan(*buffer).first(bytes);
  const Interrupts::Wait wait(interrupts_, request);
  const Result<std::size_t> got = co_await client_.read(handle, offset, data);
  if (wait.interrupted()) co_return;
  if (!got.ok()) co_return reply_error(request, got.error());
  fuse_reply_buf(request, reinterpret_cast<const char*>(data.data()), *got);
}

Task<> Operations::write(fuse_req_t request, Write write) {
  Status status;
  // The kernel does not do this for writes that bypass its cache, nor for bits that another node
  // has set.
  if (!write.from_mapping && client_.may_be_privileged(write.inode)) {
    status = co_await client_.drop_privileges(write.handle, write.clears_set_id);
    if (!status.ok()) co_return reply_error(request, status.error());
  }
  if ((write.flags & O_APPEND) != 0) {
    status = co_await client_.append(write.handle, write.data, write.call);
  } else {
    status = co_await client_.write(write.handle, write.offset, write.data);
  }
  // Where its cache is bypassed, the kernel sends no FSYNC for these flags.
  if (status.ok() && (write.flags & O_DSYNC) != 0) {
    const bool times_too = (write.flags & O_SYNC) == O_SYNC;
    const SyncScope scope = times_too ? SyncScope::kDataAndTimes : SyncScope::kData;
    status = co_await client_.sync(write.handle, scope);
  }
  if (!status.ok()) co_return reply_error(request, status.error());
  fuse_reply_write(request, write.data.size());
}

// This and sync() change nothing that can be seen, and go on when their callers have gone.
Task<> Operations::flush(fuse_req_t request, HandleId handle) {
  const Interrupts::Wait wait(interrupts_, request);
  const Status status = co_await client_.flush(handle);
  if (wait.interrupted()) co_return;
  reply_status(request, status);
}

Task<> Operations::sync(fuse_req_t request, HandleId handle, SyncScope scope) {
  const Interrupts::Wait wait(interrupts_, request);
  const Status status = co_await client_.sync(handle, scope);
  if (wait.interrupted()) co_return;
  reply_status(request, status);
}

Task<> Operations::change_space(fuse_req_t request, HandleId handle, SpaceChange change) {
  const Status status = co_await client_.change_space(handle, change);
  reply_status(request, status);
}

Task<> Operations::seek(fuse_req_t request, HandleId handle, std::uint64_t offset, bool to_data) {
  const Interrupts::Wait wait(interrupts_, request);
  const Result<std::optional<std::uint64_t>> sought =
      co_await covol::seek(client_, handle, offset, to_data);
  if (wait.interrupted()) co_return;
  if (!sought.ok()) co_return reply_error(request, sought.error());
  if (const std::optional<std::uint64_t> found = *sought) {
    fuse_reply_lseek(request, static_cast<off_t>(*found));
  } else {
    fuse_reply_err(request, ENXIO);
  }
}

Task<> Operations::copy(fuse_req_t request, CopyRequest range) {
  const Result<std::uint64_t> copied = co_await copy_range(client_, range);
  if (!copied.ok()) co_return reply_error(request, copied.error());
  fuse_reply_write(request, *copied);
}

void Operations::reply_error(fuse_req_t request, const Error& error) {
  const int number = to_errno(error.code);
  // EIO tells the caller nothing of the cause.
  if (number == EIO && !muted_ && error.code != Errc::kStopped && error.message != last_logged_) {
    last_logged_ = error.message;
    log::warning("{}: a file operation failed: {}", volume_name_, error.message);
  }
  fuse_reply_err(request, number);
}

void Operations::reply_status(fuse_req_t request, const Status& status) {
  if (!status.ok()) return reply_error(request, status.error());
  fuse_reply_err(request, 0);
}

void Operations::reply_entry(fuse_req_t request, const Result<Attributes>& attributes) {
  if (!attributes.ok()) return reply_error(request, attributes.error());
  note(*attributes);
  const fuse_entry_param entry = to_entry(*attributes);
  fuse_reply_entry(request, &entry);
}

void Operations::reply_attributes(fuse_req_t request, const Result<Attributes>& attributes) {
  if (!attributes.ok()) return reply_error(request, attributes.error());
  note(*attributes);
  const struct stat status = to_stat(*attributes);
  fuse_reply_attr(request, &status, 0);
}

void Operations::reply_opened(fuse_req_t request, OpenedFile opened, int flags,
                              const Attributes* created) {
  client_.name_opener(opened.handle, describe_process(fuse_req_ctx(request)->pid));
  const bool cached = to_open_mode(flags).cached;
  fuse_file_info file{};
  file.fh = raw(opened.handle);
  file.direct_io = cached ? 0 : 1;
  file.keep_cache = opened.cache_valid ? 1 : 0;
  extra_open_flags_ = cached ? 0 : kParallelDirectWrites;
  int failure = 0;
  if (created == nullptr) {
    failure = fuse_reply_open(request, &file);
  } else {
    note(*created);
    const fuse_entry_param entry = to_entry(*created);
    failure = fuse_reply_create(request, &entry, &file);
  }
  extra_open_flags_ = 0;
  if (failure == 0) {
    handles_.insert(opened.handle);
  } else {
    client_.close(opened.handle);  // No RELEASE will come.
  }
}

void Operations::note(const Attributes& attributes) {
  if (!attributes.is(kTypeRegular)) others_last_seen_[attributes.inode] = attributes;
}

}  // namespace covol::fuse
