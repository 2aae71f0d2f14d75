// The client's calls on handles.
#include "client/volume_client.h"

namespace covol {
namespace {

op::Access access_for(const Tenure& tenure, OpenMode mode) {
  return mode.writable && !tenure.redirects() ? op::Access::kWrite : op::Access::kRead;
}

}  // namespace

OpenedFile VolumeClient::add_handle(FileRef file, OpenMode mode) {
  const OpenedFile opened{HandleId{++last_handle_}, file->maybe_cached};
  file->maybe_cached = file->maybe_cached || mode.cached;
  if (const auto it = unconfirmed_.find(file->inode);
      mode.writable && it != unconfirmed_.end() && it->second.closes == 0) {
    unconfirmed_.erase(it);
    note_unconfirmed(file->inode);
  }
  if (mode.cached) pages_.handle_opened(file->inode, mode, file->size_bytes);
  const TimePoint now = loop_.now();
  handles_.emplace(opened.handle,
                   Handle{mode, tenures_.current(), std::move(file), now, RecentIo(now)});
  note_handle(opened.handle);
  return opened;
}

Task<Result<OpenedFile>> VolumeClient::open_in(Tenure& tenure, InodeId inode, OpenMode mode) {
  FileRef file = tenure.files().get(inode);
  Status opened = co_await tenure.files().open(*file, access_for(tenure, mode));
  if (opened.ok() && mode.follows_size) opened = co_await tenure.follow_size(*file);
  if (!opened.ok()) co_return opened.error();
  co_return add_handle(std::move(file), mode);
}

Task<Result<OpenedFile>> VolumeClient::open(InodeId inode, OpenMode mode) {
  if (mode.writable && is_sealed(inode))
    co_return Error{Errc::kReadOnly, "a snapshot is read-only"};
  Result<OpenedFile> opened = co_await open_at_once(inode, mode);
  // A cached write locks its pages without asking anything first.
  if (mode.cached) co_await pages_.settle(inode);
  co_return opened;
}

Task<Result<OpenedFile>> VolumeClient::open_at_once(InodeId inode, OpenMode mode) {
  return tenures_.retrying([=, this](Tenure& tenure) { return open_in(tenure, inode, mode); });
}

Task<Result<CreatedFile>> VolumeClient::create_in(Tenure& tenure, op::Create request,
                                                  OpenMode mode) {
  const Result<op::Created> created = co_await tenure.link().call(std::move(request), mode.call);
  if (!created.ok()) co_return created.error();
  const InodeId inode = created->attributes.inode;
  if (created->granted) {
    tenure.files().get(inode)->accept({.access = op::Access::kWrite,
                                       .blocks = Range::all(),
                                       .mapped = Range::all(),
                                       .privileged = set_id_bits(created->attributes.mode) != 0});
  }
  const Result<OpenedFile> opened = co_await open_in(tenure, inode, mode);
  // The file exists, so this must not be tried again.
  if (opened.is(Errc::kFenced)) co_return Error{Errc::kOutcomeUnknown, opened.error().message};
  if (!opened.ok()) co_return opened.error();
  handles_.at(opened->handle).made_the_file = true;
  co_return CreatedFile{created->attributes, *opened};
}

Task<Result<CreatedFile>> VolumeClient::create_and_open(InodeId directory, std::string name,
                                                        NewInode inode, OpenMode mode) {
  inode.mode = kTypeRegular | (inode.mode & kPermissionBits);
  const op::Create request{directory, std::move(name), std::move(inode), true};
  return tenures_.retrying([=, this](Tenure& tenure) { return create_in(tenure, request, mode); });
}

void VolumeClient::close(HandleId handle) {
  auto closed = handles_.extract(handle);
  if (!closed) return;
  Handle& it = closed.mapped();
  it.tenure->locks().release(*it.file, handle);
  if (it.mode.keeper != HandleKeeper::kNobody) journal_.note(kept::Closed{handle});
  if (it.mode.cached) pages_.handle_closed(it.file->inode, it.mode);
  const InodeId inode = std::exchange(it.file, nullptr)->inode;
  if (it.made_the_file) it.tenure->files().finish_writing(inode);
}

// A handle that could write or held a lock ends with its incarnation: its owner may since have been
// replaced by a process on another node.
Status VolumeClient::check(HandleId handle) const {
  const auto found = handles_.find(handle);
  if (found == handles_.end()) return Error{Errc::kBadHandle, "the file is not open"};
  const Handle& it = found->second;
  const Status& standing = it.tenure->link().lease().standing();
  if (standing.ok()) return {};
  const bool ends = it.lost || it.mode.writable || LockKeeper::is_locked_through(*it.file, handle);
  return ends ? standing : Status{};
}

bool VolumeClient::paused(std::optional<HandleId> handle) const {
  const Link* link = current_link();
  if (tenures_.closed() || (link != nullptr && link->lease().is_open() && !is_recovering()))
    return false;
  return !handle || check(*handle).ok();  // If not, it fails at once.
}

// Any other handle from an earlier incarnation moves to the present one.
Task<Result<VolumeClient::Access>> VolumeClient::access(HandleId handle) {
  for (;;) {
    if (const Status usable = check(handle); !usable.ok()) co_return usable.error();
    const Handle& it = handles_.at(handle);
    const bool stands = it.tenure->link().lease().standing().ok() && !tenures_.closed();
    if (stands && it.tenure->is_ready()) {
      co_return Access{Tenures::Use(tenures_, it.tenure), it.file, it.mode};
    }
    const std::shared_ptr<Tenure> former = it.tenure;
    if (stands) {
      std::ignore = co_await former->await_readiness();
      continue;
    }
    const Result<OpenedFile> reopened = co_await open_at_once(it.file->inode, it.mode);
    if (!reopened.ok()) co_return reopened.error();
    if (handles_.contains(handle) && handles_.at(handle).tenure == former) {
      std::swap(handles_.at(handle).tenure, handles_.at(reopened->handle).tenure);
      std::swap(handles_.at(handle).file, handles_.at(reopened->handle).file);
      note_handle(handle);
    }
    close(reopened->handle);
  }
}

Task<Result<VolumeClient::Access>> VolumeClient::access_for_writing(HandleId handle) {
  Result<Access> it = co_await access(handle);
  if (it.ok() && !it->mode.writable) {
    co_return Error{Errc::kBadHandle, "the file is not open for writing"};
  }
  co_return std::move(it);
}

template <typename Action>
std::invoke_result_t<Action, const VolumeClient::Access&> VolumeClient::retrying(HandleId handle,
                                                                                 Action action) {
  for (;;) {
    const Result<Access> it = co_await access(handle);
    if (!it.ok()) co_return it.error();
    auto result = co_await action(*it);
    if (!result.is(Errc::kFenced)) co_return result;
  }
}

Task<Result<Attributes>> VolumeClient::change_attributes(HandleId handle, AttributeChange change,
                                                         CallId id) {
  return refreshed(retrying(handle, [change, id](const Access& it) {
    return it.tenure->change_attributes(it.file->inode, change, id);
  }));
}

Task<Status> VolumeClient::drop_privileges(HandleId handle, bool set_id_too) {
  return retrying(handle, [set_id_too](const Access& it) {
    return it.tenure->drop_privileges(*it.file, set_id_too);
  });
}

Task<Result<Attributes>> VolumeClient::attributes(HandleId handle) {
  if (const Status usable = check(handle); !usable.ok()) co_return usable.error();
  const InodeId inode = handles_.at(handle).file->inode;
  Result<Attributes> found = co_await settled_attributes(inode);
  if (!found.ok() || !pages_.has_outgrown(inode, found->size_bytes)) co_return found;
  std::byte last{};
  const Result<std::size_t> count =
      co_await read(handle, found->size_bytes - 1, ByteSpan(&last, 1));
  if (!count.ok()) co_return count.error();
  if (*count == 1) co_await pages_.extend(inode, found->size_bytes, last);
  co_return found;
}

Task<Result<std::size_t>> VolumeClient::read(HandleId handle, std::uint64_t offset, Scatter data) {
  const TimePoint started = loop_.now();
  for (;;) {
    const Result<Access> it = co_await access(handle);
    if (!it.ok()) co_return counted(handle, IoKind::kRead, started, 0, it.error()).error();
    Tenure& tenure = *it->tenure;
    // What is read there may stay in the cache.
    const bool bounces = data.is_guests() && (tenure.redirects() || tenure.io().caches());
    Bytes own(bounces ? data.size() : 0);
    const Scatter into = bounces ? Scatter(own) : data;
    Task<Result<std::size_t>> reading =
        tenure.redirects()
            ? tenure.redirected_io().read(*it->file, offset, into.buffer(), it->mode.cached)
            : tenure.io().read(*it->file, offset, into, !it->mode.cached);
    Result<std::size_t> read = co_await reading;
    if (read.ok() && bounces) data.assign(ByteView(own).first(*read));
    // Without the lease, those blocks may have become another file's.
    if (!read.ok() && data.is_guests()) data.zero();
    if (read.is(Errc::kFenced)) continue;
    count_io(handle, IoKind::kRead, started, read.ok() ? std::optional(*read) : std::nullopt);
    co_return read;
  }
}

Task<Status> VolumeClient::write_at(HandleId handle, std::optional<std::uint64_t> offset,
                                    Gather data, CallId id) {
  const auto ended = [&, started = loop_.now()](Status outcome) {
    return counted(handle, IoKind::kWrite, started, data.size(), std::move(outcome));
  };
  const Result<Access> it = co_await access_for_writing(handle);
  if (!it.ok()) co_return ended(it.error());
  Tenure& tenure = *it->tenure;
  // An append that an earlier process has made, or sent to the coordinator.
  const std::optional<kept::Called> earlier = journal_.inherited_call(id);
  if (earlier && earlier->request == 0) co_return Status{};
  const bool redirected = earlier || tenure.redirects();
  std::optional<Tenure::DirectChange> direct;
  if (!redirected) direct.emplace(tenure);
  const Bytes own = redirected && data.is_guests() ? data.copy() : Bytes();
  if (redirected && data.is_guests()) data = own;
  Task<Result<std::uint64_t>> writing =
      redirected ? tenure.redirected_io().write(*it->file, offset, data.buffer(), id)
                 : tenure.io().write(*it->file, offset, data, nullptr, !it->mode.cached, id);
  const Result<std::uint64_t> start = co_await writing;
  if (!start.ok()) co_return ended(start.error());
  if (offset) pages_.note_size(it->file->inode, *offset + data.size());
  co_return ended(finish_change(*it, blocks_of(*start, data.size()), redirected));
}

Status VolumeClient::finish_change(const Access& it, Range blocks, bool redirected) {
  // The last commit may have begun without this change.
  if (tenures_.closed()) return Error{Errc::kStopped, "the volume has stopped on this node"};
  // No grant covers what a redirected write has left in the cache.
  if (it.file->maybe_cached && (!it.mode.cached || redirected)) {
    pages_.invalidate(it.file->inode, blocks);
  }
  return {};
}

Task<Status> VolumeClient::change_space(HandleId handle, SpaceChange change) {
  const Result<Access> it = co_await access_for_writing(handle);
  if (!it.ok()) co_return it.error();
  const bool redirected = it->tenure->redirects();
  Status changed = co_await it->tenure->change_space(it->file, change);
  if (!changed.ok()) co_return changed;
  const bool zeroes = change.kind != SpaceChange::Kind::kReserve;
  co_return finish_change(*it, zeroes ? blocks_of(change.offset, change.length_bytes) : Range{},
                          redirected);
}

Task<Result<std::uint64_t>> VolumeClient::share_blocks(HandleId from, Range blocks, HandleId to,
                                                       std::uint64_t to_block) {
  if (const Status usable = check(from); !usable.ok()) co_return usable.error();
  const InodeId source = handles_.at(from).file->inode;
  const Result<Access> it = co_await access_for_writing(to);
  if (!it.ok()) co_return it.error();
  Link& link = it->tenure->link();
  const KernelWait waiting(*it->file);
  const op::ShareBlocks request{source, blocks.begin, it->file->inode, to_block, blocks.size()};
  const Result<op::ShareBlocks::Response> shared = co_await link.call(request);
  if (!shared.ok()) co_return shared.error();
  if (shared->blocks == 0) co_return 0;

  const op::AnnounceSize growth{request.to, (to_block + shared->blocks) * kBlockBytes};
  pages_.note_size(growth.inode, growth.size_bytes);
  if (shared->followed) {
    const Result<bool> announced = co_await link.call(growth);
    if (!announced.ok()) co_return announced.error();
  }
  co_return shared->blocks;
}

Task<Result<std::vector<Stretch>>> VolumeClient::stretches(HandleId handle, std::uint64_t offset,
                                                           std::uint64_t length_bytes) {
  InodeId inode{};
  const auto look = [&](const Access& it) {
    inode = it.file->inode;
    return it.tenure->io().stretches(*it.file, offset, length_bytes);
  };
  Result<std::vector<Stretch>> found = co_await retrying(handle, look);
  if (!found.ok() || found->empty() || !pages_.may_be_dirty(inode)) co_return found;
  // A mapped page may hide data in what looks like a hole. So that is written back first.
  const Stretch first = found->front();
  if (first.kind == Stretch::Kind::kData) co_return std::vector{first};
  length_bytes = first.length_bytes;
  pages_.invalidate(inode, blocks_of(offset, length_bytes));
  co_await pages_.settle(inode);
  co_return co_await retrying(handle, look);
}

Task<Status> VolumeClient::write(HandleId handle, std::uint64_t offset, Gather data) {
  return write_at(handle, offset, data, {});
}

Task<Status> VolumeClient::append(HandleId handle, ByteView data, CallId id) {
  return write_at(handle, std::nullopt, data, id);
}

Task<Status> VolumeClient::flush(HandleId handle) {
  const auto open = handles_.find(handle);
  if (open == handles_.end() || !open->second.mode.writable) co_return Status{};
  Result<Access> it = co_await access(handle);
  if (!it.ok()) co_return it.error();
  const std::shared_ptr<Tenure> tenure = it->tenure.shared();
  const InodeId inode = it->file->inode;
  const Future<Status> outcome(loop_);
  gate_.spawn(sync_for_close(std::move(*it), outcome));
  const Link& link = tenure->link();
  do {
    const std::optional<Status> synced = co_await outcome.get_within(kHeartbeatInterval);
    if (synced) co_return *synced;
  } while (link.attached() && link.lease().is_open());
  gate_.spawn(watch_close(inode, outcome));
  co_return link.lease().standing();
}

Task<> VolumeClient::watch_close(InodeId inode, Future<Status> outcome) {
  Unconfirmed& file = unconfirmed_[inode];
  ++file.closes;
  note_unconfirmed(inode);
  const Status synced = co_await outcome.get();
  file.lost = file.lost || !synced.ok();
  if (--file.closes == 0 && !file.lost) unconfirmed_.erase(inode);
  note_unconfirmed(inode);
  confirmed_.notify_all();
}

Task<Status> VolumeClient::confirm_closed(InodeId directory, std::string name) {
  if (unconfirmed_.empty()) co_return Status{};
  const Result<Attributes> file = co_await lookup(directory, std::move(name));
  if (!file.ok()) co_return file.error();
  co_return co_await confirm_closed(file->inode);
}

Task<Status> VolumeClient::confirm_closed(InodeId inode) {
  for (auto it = unconfirmed_.find(inode); it != unconfirmed_.end();
       it = unconfirmed_.find(inode)) {
    if (it->second.lost) {
      co_return Error{Errc::kIo, "the file's last writes were lost when this node was evicted"};
    }
    co_await confirmed_.wait();
  }
  co_return Status{};
}

Task<> VolumeClient::sync_for_close(Access it, Future<Status> outcome) {
  Status synced = co_await it.tenure->sync_own_writes(it.file, SyncScope::kData);
  outcome.set(std::move(synced));
}

Task<Status> VolumeClient::sync(HandleId handle, SyncScope scope) {
  const TimePoint started = loop_.now();
  const Result<Access> it = co_await access(handle);
  Status synced = status_of(it);
  if (it.ok()) synced = co_await it->tenure->sync(it->file, scope);
  co_return counted(handle, IoKind::kFlush, started, 0, std::move(synced));
}

Task<Result<LockOutcome>> VolumeClient::lock(HandleId handle, LockRequest request) {
  if (request.lock.bytes.empty() || request.lock.bytes.end > Range::kNoEnd) {
    co_return Error{Errc::kInvalidArgument, "the range to lock is empty or too long"};
  }
  name_opener(handle, request.lock.process);
  request.abandoned = [this, handle, given_up = std::move(request.abandoned)] {
    return given_up() || !handles_.contains(handle);
  };
  const auto take = [&](const Access& it) {
    return it.tenure->locks().lock(*it.file, handle, request);
  };
  co_return co_await retrying(handle, take);
}

Result<LockOutcome> VolumeClient::unlock(HandleId handle, LockOwner owner, Range bytes) {
  if (const Status usable = check(handle); !usable.ok()) return usable.error();
  // The owner may have locked through another handle, which has moved to a later incarnation.
  const std::shared_ptr<Tenure>& tenure = tenures_.current();
  const FileRef file = tenure ? tenure->files().find(handles_.at(handle).file->inode) : nullptr;
  return file ? tenure->locks().unlock(*file, owner, bytes) : LockOutcome::kDone;
}

Task<Result<std::optional<HeldLock>>> VolumeClient::find_conflict(HandleId handle, FileLock lock) {
  return retrying(handle, [wanted = std::move(lock)](const Access& it) {
    return it.tenure->link().call(op::FindConflict{it.file->inode, wanted});
  });
}

}  // namespace covol
