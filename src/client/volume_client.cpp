// The client's life, and its calls on names and attributes. Handles are in volume_client_files.cpp.
#include "client/volume_client.h"

#include "base/log.h"

namespace covol {
namespace {

Task<Status> without_value(Task<Result<op::Done>> call) {
  const Result<op::Done> done = co_await call;
  co_return status_of(done);
}

Task<Result<Attributes>> attributes_of(Task<Result<op::Created>> call) {
  const Result<op::Created> created = co_await call;
  if (!created.ok()) co_return created.error();
  co_return created->attributes;
}

}  // namespace

VolumeClient::VolumeClient(Loop& loop, std::string volume_name, LastingLog* log)
    : loop_(loop),
      name_(std::move(volume_name)),
      gate_(loop),
      legacy_(log != nullptr ? read_legacy(loop, log->contents()) : std::nullopt),
      journal_(log),
      pages_(loop),
      tenures_(loop, name_),
      root_(loop, gate_, {.inode = kRootInode, .mode = kTypeDirectory | 0755, .links = 2}),
      space_(loop, gate_, {}),
      confirmed_(loop) {}

Task<> VolumeClient::run(Heartbeat& heartbeat, Dial dial) {
  node_ = heartbeat.self();
  route_ = &heartbeat.route();
  MakeTenure make = [this, &heartbeat, dial = std::move(dial)] {
    return std::make_shared<Tenure>(heartbeat, dial, pages_, cache_, journal_,
                                    tenures_.file_redirected());
  };
  begin_journal(heartbeat, make);
  return tenures_.run(heartbeat, journal_, std::move(make));
}

bool VolumeClient::is_recovering() const {
  return tenures_.current() && !tenures_.current()->is_ready();
}

Task<> VolumeClient::commit_everything(std::shared_ptr<Tenure> tenure, Future<Status> outcome) {
  outcome.set(co_await tenure->files().commit_all());
}

Task<> VolumeClient::stop(Duration patience) {
  tenures_.close();
  const std::shared_ptr<Tenure> tenure = tenures_.current();
  if (!tenure || journal_.is_sealed()) co_return;
  const Future<Status> outcome(loop_);
  gate_.spawn(commit_everything(tenure, outcome));
  const std::optional<Status> committed = co_await outcome.get_within(patience);
  if (!committed || !committed->ok()) {
    log::warning("{}: stopping without committing the latest writes; those not synced may be lost",
                 name_);
  }
  tenure->link().lease().end("the volume has stopped on this node");
}

const Link* VolumeClient::current_link() const {
  return tenures_.current() ? &tenures_.current()->link() : nullptr;
}

Task<> VolumeClient::set_invalidator(CacheInvalidator* invalidator) {
  return pages_.set_invalidator(invalidator);
}

template <typename Op>
Task<Result<typename Op::Response>> VolumeClient::call(Op operation, CallId id) {
  return tenures_.retrying([request = std::move(operation), id](Tenure& tenure) {
    return tenure.link().call(request, id);
  });
}

Task<Status> VolumeClient::ask_for_hand_over(Epoch epoch, NodeId successor) {
  return without_value(call(op::HandOver{epoch, successor}));
}

void VolumeClient::start(op::FileWork work, Errand errand, Future<Result<Bytes>> response) {
  gate_.spawn(run_errand(std::move(work), std::move(errand), std::move(response)));
}

Task<> VolumeClient::run_errand(op::FileWork work, Errand errand, Future<Result<Bytes>> response) {
  const auto serve = [&](Tenure& tenure) { return tenure.serve(work, errand); };
  Result<Bytes> result = co_await tenures_.retrying(serve);
  response.set(std::move(result));
}

Task<Result<Attributes>> VolumeClient::current_attributes(InodeId inode) {
  const auto ask = [inode](Tenure& tenure) { return tenure.attributes(inode); };
  Result<Attributes> found = co_await tenures_.retrying(ask);
  if (found.ok()) pages_.note_shrinking(inode, found->size_bytes);
  co_return found;
}

Task<Result<Attributes>> VolumeClient::settled_attributes(InodeId inode) {
  Result<Attributes> found = co_await current_attributes(inode);
  co_await pages_.settle(inode);
  co_return found;
}

Task<Result<Attributes>> VolumeClient::attributes(InodeId inode) {
  if (inode != kRootInode) co_return co_await settled_attributes(inode);
  co_return co_await root_.get(current_attributes(inode));
}

// The catalog's attributes lack what writers have yet to commit. This must not wait for an
// invalidation, as the kernel holds writeback up until a truncation is answered.
Task<Result<Attributes>> VolumeClient::refreshed(Task<Result<Attributes>> change) {
  Result<Attributes> changed = co_await change;
  if (!changed.ok()) co_return changed;
  Result<Attributes> current = co_await current_attributes(changed->inode);
  co_return current.ok() ? current : changed;
}

Task<Result<Attributes>> VolumeClient::lookup(InodeId directory, std::string name) {
  const auto ask = [&](Tenure& tenure) { return tenure.lookup(directory, name); };
  InodeId vanished{};
  for (;;) {
    const Result<InodeId> inode = co_await tenures_.retrying(ask);
    if (!inode.ok()) co_return inode.error();
    if (*inode == InodeId{}) co_return Error{Errc::kNotFound, "there is no such name"};
    Result<Attributes> found = co_await settled_attributes(*inode);
    // Deleted in between; the name may lead to another file by now.
    if (!found.is(Errc::kStale) || std::exchange(vanished, *inode) == *inode) co_return found;
  }
}

Task<Result<Attributes>> VolumeClient::change_attributes(InodeId inode, AttributeChange change,
                                                         CallId id) {
  return refreshed(tenures_.retrying(
      [=](Tenure& tenure) { return tenure.change_attributes(inode, change, id); }));
}

Task<Result<Attributes>> VolumeClient::create(InodeId directory, std::string name, NewInode inode,
                                              CallId id) {
  return attributes_of(call(op::Create{directory, std::move(name), std::move(inode)}, id));
}

Task<Result<Attributes>> VolumeClient::link(InodeId inode, InodeId directory, std::string name,
                                            CallId id) {
  const Status whole = co_await confirm_closed(inode);
  if (!whole.ok()) co_return whole.error();
  Task<Result<Attributes>> linking =
      refreshed(call(op::Link{inode, directory, std::move(name)}, id));
  co_return co_await linking;
}

void VolumeClient::guess(InodeId directory, const std::string& name,
                         std::vector<InodeId>& guessed) const {
  const std::shared_ptr<Tenure>& tenure = tenures_.current();
  const InodeId inode =
      tenure ? tenure->names().lookup(directory, name).value_or(InodeId{}) : InodeId{};
  if (inode != InodeId{}) guessed.push_back(inode);
}

Task<Status> VolumeClient::unlink(InodeId directory, std::string name, CallId id) {
  op::Remove request{directory, std::move(name), false};
  guess(directory, request.name, request.guessed);
  return without_value(call(std::move(request), id));
}

Task<Status> VolumeClient::remove_directory(InodeId directory, std::string name, CallId id) {
  return without_value(call(op::Remove{directory, std::move(name), true}, id));
}

Task<Status> VolumeClient::rename(InodeId from_directory, std::string from_name,
                                  InodeId to_directory, std::string to_name, RenameMode mode,
                                  CallId id) {
  const bool was_sent = journal_.inherited_call(id).has_value();
  Status whole;
  if (!was_sent) whole = co_await confirm_closed(from_directory, from_name);
  if (!was_sent && whole.ok() && mode == RenameMode::kExchange)
    whole = co_await confirm_closed(to_directory, to_name);
  if (!whole.ok()) co_return whole;
  op::Rename request{from_directory, std::move(from_name), to_directory, std::move(to_name), mode};
  guess(from_directory, request.from_name, request.guessed);
  guess(to_directory, request.to_name, request.guessed);
  Task<Status> renaming = without_value(call(std::move(request), id));
  co_return co_await renaming;
}

Task<Result<std::vector<Xattr>>> VolumeClient::xattrs(InodeId inode) {
  return tenures_.retrying([inode](Tenure& tenure) { return tenure.xattrs(inode); });
}

bool VolumeClient::may_be_privileged(InodeId inode) const {
  const std::shared_ptr<Tenure>& tenure = tenures_.current();
  const FileRef file = tenure ? tenure->files().find(inode) : nullptr;
  return !file || file->privileged || (file->readable.empty() && file->shared.empty()) ||
         !tenure->link().lease().is_open();
}

Task<Status> VolumeClient::change_xattr(InodeId inode, XattrChange change, CallId id) {
  return without_value(call(op::ChangeXattr{inode, std::move(change)}, id));
}

Task<Result<FileHolders>> VolumeClient::holders(InodeId inode) {
  const op::GetHolders request{inode};
  pages_.catch_up();
  co_return co_await call(request);
}

Task<Result<std::string>> VolumeClient::read_symlink(InodeId inode) {
  return call(op::ReadSymlink{inode});
}

Task<Result<std::vector<DirectoryEntry>>> VolumeClient::list(InodeId directory,
                                                             std::uint64_t cookie) {
  return call(op::List{directory, cookie});
}

Task<SpaceUsage> VolumeClient::space() { return space_.get(call(op::GetSpace{})); }

Task<Result<std::vector<Extent>>> VolumeClient::extents(InodeId inode, std::uint64_t first_block) {
  return call(op::GetExtents{inode, first_block});
}

Task<Status> VolumeClient::clone(InodeId source, InodeId directory, std::string name,
                                 CopyToken token) {
  return without_value(call(op::Clone{source, directory, std::move(name), token}));
}

Task<Status> VolumeClient::create_snapshot(std::string name, std::vector<std::string> path,
                                           CopyToken token) {
  return without_value(call(op::CreateSnapshot{std::move(name), std::move(path), token}));
}

Task<Status> VolumeClient::restore_snapshot(std::string name, std::vector<std::string> path,
                                            CopyToken token) {
  return without_value(call(op::RestoreSnapshot{std::move(name), std::move(path), token}));
}

Task<Result<std::optional<CopyProgress>>> VolumeClient::watch_copy(CopyToken token, bool abandon) {
  return call(op::WatchCopy{token, abandon});
}

Task<Status> VolumeClient::delete_snapshot(std::string name) {
  return without_value(call(op::DeleteSnapshot{std::move(name)}));
}

Task<Result<std::vector<Snapshot>>> VolumeClient::snapshots() { return call(op::ListSnapshots{}); }

Task<Result<SnapshotUsage>> VolumeClient::measure_snapshot(InodeId root) {
  return call(op::MeasureSnapshot{root});
}

Task<Result<std::vector<std::string>>> VolumeClient::paths(std::vector<InodeId> inodes) {
  return call(op::FindPaths{std::move(inodes)});
}

Task<Result<VolumeGrowth>> VolumeClient::grow_volume() { return call(op::GrowVolume{}); }

Task<Result<std::vector<NodeId>>> VolumeClient::settle_volume() { return call(op::SettleVolume{}); }

Task<Result<StoredRecord>> VolumeClient::read_record(std::string key) {
  return call(op::ReadRecord{std::move(key)});
}

Task<Status> VolumeClient::write_record(std::string key, std::uint64_t expected_version,
                                        Bytes value) {
  return without_value(call(op::WriteRecord{std::move(key), expected_version, std::move(value)}));
}

}  // namespace covol
