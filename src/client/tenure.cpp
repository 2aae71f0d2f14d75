#include "client/tenure.h"

#include <algorithm>

#include "client/footprint.h"

namespace covol {
namespace {

constexpr Duration kTickInterval = std::chrono::milliseconds(250);
// Keeps short the time for which acknowledged writes exist only in the array's volatile cache.
constexpr Duration kFlushInterval = std::chrono::seconds(1);
constexpr Duration kTidyInterval = std::chrono::seconds(5);
// A larger reservation that cannot fit must not fill the volume, and stop every guest, before it
// fails.
constexpr std::uint64_t kLargeReservationBytes = 16 * kMiB;

}  // namespace

Tenure::Tenure(Heartbeat& heartbeat, Dial dial, PageCache& pages, ReadCache& cache,
               Journal& journal, const bool& file_redirected)
    : loop_(heartbeat.loop()),
      self_(heartbeat.self()),
      route_(heartbeat.route()),
      pages_(pages),
      journal_(journal),
      file_redirected_(file_redirected),
      gate_(loop_),
      ended_(loop_),
      settled_(loop_),
      ready_(loop_),
      link_(heartbeat, std::move(dial), *this, journal),
      disk_(loop_, heartbeat.route(), link_.lease(), journal.is_kept() ? &journal : nullptr),
      allocator_(loop_, link_, gate_),
      files_(loop_, link_, disk_, allocator_, pages, cache, journal, gate_),
      io_(loop_, link_, disk_, files_, allocator_, cache),
      redirected_io_(loop_, link_, files_, cache),
      locks_(link_) {}

Task<> Tenure::run() {
  gate_.spawn(link_.run());
  gate_.spawn(get_ready());
  co_await link_.lease().wait_until_ended();
  journal_.note(kept::Admitted{});
  ended_.set();
  files_.abandon();
  co_await gate_.drain();
}

Task<> Tenure::get_ready() {
  if (inherited_) co_await recover();
  settled_.set();
  ready_.set();
  gate_.spawn(keep_house());
  gate_.spawn(keep_flushing());
  gate_.spawn(keep_pool_tidy());
  gate_.spawn(keep_returning_grants());
}

Task<Status> Tenure::await_readiness() {
  if (!is_ready()) co_await ready_.wait();
  co_return link_.lease().standing();
}

Task<> Tenure::keep_house() {
  while (!ended_.is_set()) {
    files_.tick();
    journal_.tidy();
    co_await ended_.wait_for(kTickInterval);
  }
}

// Commits flush too, but they wait when there is no coordinator.
Task<> Tenure::keep_flushing() {
  while (!ended_.is_set()) {
    const Status flushed = co_await disk_.flush();
    if (!flushed.ok()) break;
    co_await ended_.wait_for(kFlushInterval);
  }
}

Task<> Tenure::keep_pool_tidy() {
  while (!ended_.is_set()) {
    const Status tidied = co_await allocator_.tidy();
    if (!tidied.ok()) link_.lease().end("returning space failed: " + tidied.error().message);
    co_await ended_.wait_for(kTidyInterval);
  }
}

std::vector<msg::HeldFile> Tenure::start_over() {
  names_.clear();
  for (const auto& [inode, file] : files_.all()) LockKeeper::retry(*file);
  return files_.held();
}

Task<Result<msg::Answer>> Tenure::meet(msg::Wish wish) {
  // Another node's recovery may be waiting for a Forget.
  if (!std::holds_alternative<msg::Forget>(wish)) co_await settled_.wait();
  if (const auto* recall = std::get_if<msg::Recall>(&wish)) {
    const Result<Range> released = co_await files_.recall(*recall);
    if (!released.ok()) co_return released.error();
    co_return msg::Answer{.released = *released};
  }
  if (const auto* probe = std::get_if<msg::Probe>(&wish)) co_return co_await meet(*probe);
  if (const auto* size = std::get_if<msg::Measure>(&wish)) co_return co_await meet(*size);
  if (const auto* settle = std::get_if<msg::Settle>(&wish)) co_return co_await meet(*settle);
  if (const auto* forget = std::get_if<msg::Forget>(&wish)) {
    for (const InodeId inode : forget->inodes) names_.forget(inode);
  } else if (const auto* deleted = std::get_if<msg::Deleted>(&wish)) {
    files_.close_when_idle(deleted->inode);
  } else if (const auto* grown = std::get_if<msg::Grown>(&wish)) {
    co_await pages_.extend(grown->inode, grown->size_bytes);
    files_.close_when_idle(grown->inode);
  } else if (const auto* retry = std::get_if<msg::Retry>(&wish)) {
    if (const FileRef file = files_.find(retry->inode)) LockKeeper::retry(*file);
  } else if (const auto* vacate = std::get_if<msg::Vacate>(&wish)) {
    pages_.catch_up();
    std::set<InodeId> inodes(vacate->inodes.begin(), vacate->inodes.end());
    const Status vacated = co_await files_.vacate(std::move(inodes));
    if (!vacated.ok()) co_return vacated.error();
  } else if (std::holds_alternative<msg::CatchUp>(wish)) {
    pages_.catch_up();
  } else {
    Status shed = co_await await_readiness();
    if (shed.ok()) shed = co_await files_.close_idle_files();
    if (shed.ok()) shed = co_await allocator_.shed();
    if (!shed.ok()) co_return shed.error();
  }
  co_return msg::Answer{};
}

Task<Result<msg::Answer>> Tenure::meet(msg::Probe probe) {
  // Another node takes an interest, and cannot cache the attributes while we may write.
  files_.close_when_idle(probe.inode);
  const FileRef file = files_.find(probe.inode);
  if (!file) co_return msg::Answer{};
  file->followed = file->followed || probe.followed;
  if (probe.commit_first) {
    const Status committed = co_await files_.commit(file);
    if (!committed.ok()) co_return committed.error();
  }
  // Or its blocks would be counted twice.
  while (file->committing && link_.lease().standing().ok()) co_await file->changed.wait();
  co_return msg::Answer{.uncommitted = file->uncommitted_state()};
}

bool Tenure::trusts_cache(InodeId directory, const std::string& name) const {
  const auto touches = [&](const op::Operation& it) {
    return may_change_name(it, directory, name);
  };
  return link_.lease().is_open() && !link_.awaits_change(touches);
}

bool Tenure::trusts_cache(InodeId inode) const {
  const auto touches = [&](const op::Operation& it) { return may_change_inode(it, inode, names_); };
  return link_.lease().is_open() && !link_.awaits_change(touches);
}

Task<Result<InodeId>> Tenure::lookup(InodeId directory, std::string name) {
  if (trusts_cache(directory, name)) {
    if (const std::optional<InodeId> cached = names_.lookup(directory, name)) co_return *cached;
  }
  op::Lookup request{directory, std::move(name)};
  co_return co_await link_.call(std::move(request));
}

Task<Result<Attributes>> Tenure::attributes(InodeId inode) {
  std::optional<Attributes> found;
  if (trusts_cache(inode)) found = names_.attributes(inode);
  if (!found) {
    const op::GetAttributes request{inode};
    const Result<Attributes> asked = co_await link_.call(request);
    if (!asked.ok()) co_return asked;
    found = *asked;
  }
  if (const FileRef file = files_.find(inode)) file->uncommitted_state().apply_to(*found);
  co_return *found;
}

Task<Result<std::vector<Xattr>>> Tenure::xattrs(InodeId inode) {
  if (trusts_cache(inode)) {
    if (const std::vector<Xattr>* cached = names_.xattrs(inode)) co_return *cached;
  }
  const op::GetXattrs request{inode};
  co_return co_await link_.call(request);
}

Task<Status> Tenure::drop_privileges(File& file, bool set_id_too) {
  const KernelWait waiting(file);
  if (set_id_too) {
    Result<Attributes> found = co_await attributes(file.inode);
    if (found.ok() && set_id_bits(found->mode) != 0) {
      const AttributeChange change{.permissions = found->mode & ~set_id_bits(found->mode)};
      found = co_await change_attributes(file.inode, change, {});
    }
    if (!found.ok()) co_return found.error();
  }
  const Result<std::vector<Xattr>> all = co_await xattrs(file.inode);
  if (!all.ok() || std::ranges::count(*all, kCapabilitiesXattr, &Xattr::name) == 0)
    co_return status_of(all);
  op::ChangeXattr removal{file.inode, {kCapabilitiesXattr}};
  const Result<op::Done> removed = co_await link_.call(std::move(removal));
  co_return status_of(removed);
}

Task<Status> Tenure::change_space(FileRef file, SpaceChange change, const Errand* errand) {
  if (change.length_bytes == 0 || change.kind > SpaceChange::Kind::kPunch) {
    co_return Error{Errc::kInvalidArgument, "the range is empty, or the mode unknown"};
  }
  if (change.offset > kMaxFileBytes || change.length_bytes > kMaxFileBytes - change.offset) {
    co_return Error{Errc::kFileTooLarge, "the file would be too large"};
  }
  if (errand == nullptr && redirects())
    co_return co_await redirected_io_.change_space(*file, change);
  const DirectChange direct(*this);
  if (change.kind != SpaceChange::Kind::kPunch && change.length_bytes > kLargeReservationBytes) {
    const op::CheckRoom request{file->inode, blocks_of(change.offset, change.length_bytes)};
    const Result<op::Done> fits = co_await link_.call(request);
    if (!fits.ok()) co_return fits.error();
  }
  Status changed = co_await io_.change_space(file, change, errand);
  if (!changed.is(Errc::kNoSpace) || file->copy_on_write.empty()) co_return changed;
  co_await files_.review(*file, change.offset / kBlockBytes);
  co_return co_await io_.change_space(file, change, errand);
}

Task<Result<bool>> Tenure::grow(InodeId inode, std::uint64_t size_bytes, const Errand* errand) {
  const FileRef file = files_.get(inode);
  if (errand == nullptr && redirects()) co_return co_await redirected_io_.grow(*file, size_bytes);
  const DirectChange direct(*this);
  Result<bool> grown = co_await io_.grow(*file, size_bytes, errand);
  if (grown.is(Errc::kNoSpace)) {
    co_await files_.review(*file, file->size_bytes / kBlockBytes);
    grown = co_await io_.grow(*file, size_bytes, errand);
  }
  if (!grown.ok() || (!*grown && errand == nullptr)) co_return grown;
  const Status committed = co_await files_.commit(file);
  if (!committed.ok()) co_return Error{Errc::kOutcomeUnknown, committed.error().message};
  co_return grown;
}

Task<Result<Attributes>> Tenure::change_attributes(InodeId inode, AttributeChange change,
                                                   CallId id) {
  const FileRef file = files_.find(inode);
  std::optional<KernelWait> waiting;
  if (file && change.size_bytes) waiting.emplace(*file);
  for (;;) {
    op::ChangeAttributes request{inode, change};
    if (change.size_bytes) {
      Result<Attributes> now = co_await attributes(inode);
      if (!now.ok()) co_return now;
      if (*change.size_bytes > now->size_bytes) {
        const Result<bool> grown = co_await grow(inode, *change.size_bytes, nullptr);
        if (!grown.ok()) co_return grown.error();
        if (*grown) request.change.size_bytes.reset();
      }
    }
    Result<Attributes> changed = co_await link_.call(request, id);
    // A conflict means that the file was truncated further meanwhile, and has to grow now.
    if (!changed.is(Errc::kConflict)) co_return changed;
  }
}

Task<Status> Tenure::follow_size(File& file) {
  const op::GetAttributes request{file.inode, true};
  const Result<Attributes> found = co_await link_.call(request);
  if (!found.ok()) co_return found.error();
  file.follows = true;
  co_await pages_.extend(file.inode, found->size_bytes);
  co_return Status{};
}

Task<Status> Tenure::sync(FileRef file, SyncScope scope) {
  if (!file->readable.covers(Range::all())) {
    const op::SyncWriters request{file->inode};
    const Result<op::Done> others = co_await link_.call(request);
    if (!others.ok()) co_return others.error();
  } else if (!link_.lease().is_open()) {
    // Only the lease shows that no other node has written.
    Status leased = co_await link_.lease().wait_until_open();
    if (!leased.ok()) co_return leased;
  }
  co_return co_await sync_own_writes(file, scope);
}

Task<Status> Tenure::sync_own_writes(FileRef file, SyncScope scope) {
  // Overwrites need no coordinator to become durable.
  const bool flush_will_do = scope == SyncScope::kData && !file->needs_commit_for_data();
  return flush_will_do && file->is_dirty() ? disk_.flush() : files_.commit(file);
}

}  // namespace covol
