// The client's calls on handles.
#include "client/volume_client.h"

namespace covol {
namespace {

// Each read moves the average latency this share of the way.
constexpr int kLatencyWeight = 64;

op::Access access_for(const Tenure& tenure, OpenMode mode) {
  return mode.writable && !tenure.redirects() ? op::Access::kWrite : op::Access::kRead;
}

}  // namespace

OpenedFile VolumeClient::add_handle(FileRef file, OpenMode mode) {
  const OpenedFile opened{HandleId{++last_handle_}, file->maybe_cached};
  file->maybe_cached = file->maybe_cached || mode.cached;
  if (mode.cached) pages_.handle_opened(file->inode, mode, file->size_bytes);
  handles_.emplace(opened.handle, Handle{mode, tenures_.current(), std::move(file)});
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
  const Result<op::Created> created = co_await tenure.link().call(std::move(request));
  if (!created.ok()) co_return created.error();
  const InodeId inode = created->attributes.inode;
  if (created->granted) {
    tenure.files().get(inode)->accept({op::Access::kWrite, Range::all(), Range::all()});
  }
  const Result<OpenedFile> opened = co_await open_in(tenure, inode, mode);
  // The file exists, so this must not be tried again.
  if (opened.is(Errc::kFenced)) co_return Error{Errc::kOutcomeUnknown, opened.error().message};
  if (!opened.ok()) co_return opened.error();
  co_return CreatedFile{created->attributes, *opened};
}

Task<Result<CreatedFile>> VolumeClient::create_and_open(InodeId directory, std::string name,
                                                        NewInode inode, OpenMode mode) {
  inode.mode = kTypeRegular | (inode.mode & kPermissionBits);
  const op::Create request{directory, std::move(name), std::move(inode), true};
  return tenures_.retrying([=, this](Tenure& tenure) { return create_in(tenure, request, mode); });
}

void VolumeClient::close(HandleId handle) {
  const auto closed = handles_.extract(handle);
  if (closed && closed.mapped().mode.cached)
    pages_.handle_closed(closed.mapped().file->inode, closed.mapped().mode);
}

bool VolumeClient::paused(std::optional<HandleId> handle) const {
  const Link* link = current_link();
  if (tenures_.closed() || (link != nullptr && link->lease().is_open())) return false;
  const auto open = handle ? handles_.find(*handle) : handles_.end();
  if (open == handles_.end() || !open->second.mode.writable) return true;
  return open->second.tenure->link().lease().standing().ok();  // If not, it fails at once.
}

// A handle from an earlier incarnation moves to the present one, unless it could write: its owner
// may since have been replaced by a process on another node.
Task<Result<VolumeClient::Access>> VolumeClient::access(HandleId handle) {
  for (;;) {
    const auto found = handles_.find(handle);
    if (found == handles_.end()) co_return Error{Errc::kBadHandle, "the file is not open"};
    Handle& it = found->second;
    const Status& standing = it.tenure->link().lease().standing();
    if (standing.ok() && !tenures_.closed()) {
      co_return Access{Tenures::Use(tenures_, it.tenure), it.file, it.mode};
    }
    if (!standing.ok() && it.mode.writable) co_return standing.error();

    const Result<OpenedFile> reopened = co_await open_at_once(it.file->inode, it.mode);
    if (!reopened.ok()) co_return reopened.error();
    if (handles_.contains(handle)) std::swap(handles_.at(handle), handles_.at(reopened->handle));
    close(reopened->handle);
  }
}

Task<Result<Attributes>> VolumeClient::attributes(HandleId handle) {
  const auto open = handles_.find(handle);
  if (open == handles_.end()) co_return Error{Errc::kBadHandle, "the file is not open"};
  const InodeId inode = open->second.file->inode;
  const Lease& lease = open->second.tenure->link().lease();
  const bool writable = open->second.mode.writable;
  if (writable && !lease.standing().ok()) co_return lease.standing().error();

  Result<Attributes> found = co_await settled_attributes(inode);
  if (!found.ok() || !pages_.has_outgrown(inode, found->size_bytes)) co_return found;
  std::byte last{};
  const Result<std::size_t> count = co_await read(handle, found->size_bytes - 1, {&last, 1});
  if (!count.ok()) co_return count.error();
  if (*count == 1) co_await pages_.extend(inode, found->size_bytes, last);
  co_return found;
}

Task<Result<std::size_t>> VolumeClient::read(HandleId handle, std::uint64_t offset, ByteSpan data) {
  const TimePoint started = loop_.now();
  for (;;) {
    const Result<Access> it = co_await access(handle);
    if (!it.ok()) co_return it.error();
    Tenure& tenure = *it->tenure;
    Task<Result<std::size_t>> reading =
        tenure.redirects() ? tenure.redirected_io().read(*it->file, offset, data, it->mode.cached)
                           : tenure.io().read(*it->file, offset, data);
    Result<std::size_t> read = co_await reading;
    if (read.is(Errc::kFenced)) continue;
    const Duration took = loop_.now() - started;
    read_latency_ += (took - read_latency_) / (read_latency_ == Duration{} ? 1 : kLatencyWeight);
    co_return read;
  }
}

Task<Status> VolumeClient::write_at(HandleId handle, std::optional<std::uint64_t> offset,
                                    ByteView data) {
  const Result<Access> it = co_await access(handle);
  if (!it.ok()) co_return it.error();
  if (!it->mode.writable) co_return Error{Errc::kBadHandle, "the file is not open for writing"};
  Tenure& tenure = *it->tenure;
  const bool redirected = tenure.redirects();
  Task<Result<std::uint64_t>> writing = redirected
                                            ? tenure.redirected_io().write(*it->file, offset, data)
                                            : tenure.io().write(*it->file, offset, data);
  const Result<std::uint64_t> start = co_await writing;
  if (!start.ok()) co_return start.error();
  // The last commit may have begun without this write.
  if (tenures_.closed()) co_return Error{Errc::kStopped, "the volume has stopped on this node"};
  if (offset) pages_.note_size(it->file->inode, *offset + data.size());
  // No grant covers what a redirected write has left in the cache.
  if (it->file->maybe_cached && (!it->mode.cached || redirected)) {
    pages_.invalidate(it->file->inode, {*start / kBlockBytes, blocks_for(*start + data.size())});
  }
  co_return Status{};
}

Task<Status> VolumeClient::write(HandleId handle, std::uint64_t offset, ByteView data) {
  return write_at(handle, offset, data);
}

Task<Status> VolumeClient::append(HandleId handle, ByteView data) {
  return write_at(handle, std::nullopt, data);
}

Task<Status> VolumeClient::flush(HandleId handle) {
  const auto open = handles_.find(handle);
  if (open == handles_.end() || !open->second.mode.writable) co_return Status{};
  Result<Access> it = co_await access(handle);
  if (!it.ok()) co_return it.error();
  const std::shared_ptr<Tenure> tenure = it->tenure.shared();
  const Future<Status> outcome(loop_);
  gate_.spawn(sync_for_close(std::move(*it), outcome));
  const Link& link = tenure->link();
  do {
    const std::optional<Status> synced = co_await outcome.get_within(kHeartbeatInterval);
    if (synced) co_return *synced;
  } while (link.attached() && link.lease().is_open());
  co_return link.lease().standing();
}

Task<> VolumeClient::sync_for_close(Access it, Future<Status> outcome) {
  Status synced = co_await it.tenure->sync_own_writes(it.file, SyncScope::kData);
  outcome.set(std::move(synced));
}

Task<Status> VolumeClient::sync(HandleId handle, SyncScope scope) {
  const Result<Access> it = co_await access(handle);
  if (!it.ok()) co_return it.error();
  co_return co_await it->tenure->sync(it->file, scope);
}

}  // namespace covol
