// A front end and its kernel, which outlive the daemon. A call that a process has not answered when
// it dies is put to its successor, under the same name. So its users hear of no restart.
#pragma once

#include "client/client.h"
#include "runtime/sync.h"

namespace covol::test {

class LastingClient final : public Client {
 public:
  LastingClient(Loop& loop, Client& first) : latest_(&first), changed_(loop) {}

  // Nothing that the present process says from now on is heard.
  void lose_process();
  // The client has its predecessor's handles.
  void go_on_with(Client& heir);
  // No successor comes.
  void give_up();
  // An administrator's command ends with the daemon, and cannot be put again.
  [[nodiscard]] bool has_commands() const { return commands_ > 0; }

  Task<Result<Attributes>> lookup(InodeId directory, std::string name) override;
  Task<Result<Attributes>> attributes(InodeId inode) override;
  Task<Result<Attributes>> change_attributes(InodeId inode, AttributeChange change,
                                             CallId) override;
  Task<Result<Attributes>> create(InodeId directory, std::string name, NewInode inode,
                                  CallId) override;
  Task<Result<Attributes>> link(InodeId inode, InodeId directory, std::string name,
                                CallId) override;
  Task<Status> unlink(InodeId directory, std::string name, CallId) override;
  Task<Status> remove_directory(InodeId directory, std::string name, CallId) override;
  Task<Status> rename(InodeId from_directory, std::string from_name, InodeId to_directory,
                      std::string to_name, RenameMode mode, CallId) override;
  Task<Result<std::vector<DirectoryEntry>>> list(InodeId directory, std::uint64_t cookie) override;
  Task<Status> change_xattr(InodeId inode, XattrChange change, CallId) override;
  Task<Result<OpenedFile>> open(InodeId inode, OpenMode mode) override;
  Task<Result<CreatedFile>> create_and_open(InodeId directory, std::string name, NewInode inode,
                                            OpenMode mode) override;
  Task<Result<Attributes>> change_attributes(HandleId handle, AttributeChange change,
                                             CallId) override;
  Task<Result<std::size_t>> read(HandleId handle, std::uint64_t offset, Scatter data) override;
  Task<Status> write(HandleId handle, std::uint64_t offset, Gather data) override;
  Task<Status> append(HandleId handle, ByteView data, CallId) override;
  Task<Status> change_space(HandleId handle, SpaceChange change) override;
  Task<Status> sync(HandleId handle, SyncScope scope) override;
  Task<Status> flush(HandleId handle) override;
  void close(HandleId handle) override;
  Task<Result<LockOutcome>> lock(HandleId handle, LockRequest request) override;
  Result<LockOutcome> unlock(HandleId handle, LockOwner owner, Range bytes) override;
  Task<Result<std::optional<HeldLock>>> find_conflict(HandleId handle, FileLock lock) override;
  Task<Status> clone(InodeId source, InodeId directory, std::string name, CopyToken token) override;
  Task<Status> create_snapshot(std::string name, std::vector<std::string> path,
                               CopyToken token) override;
  Task<Status> restore_snapshot(std::string name, std::vector<std::string> path,
                                CopyToken token) override;
  Task<Status> delete_snapshot(std::string name) override;
  Task<Result<std::vector<Snapshot>>> snapshots() override;
  Task<Result<std::uint64_t>> share_blocks(HandleId from, Range blocks, HandleId to,
                                           std::uint64_t to_block) override;

  // The rest go to the latest process, dead or alive.
  Task<> set_invalidator(CacheInvalidator* it) override { return latest_->set_invalidator(it); }
  [[nodiscard]] bool paused(std::optional<HandleId> it) const override {
    return latest_->paused(it);
  }
  std::vector<InheritedHandle> claim_inherited(HandleKeeper keeper,
                                               const std::string& name) override {
    return latest_->claim_inherited(keeper, name);
  }
  void keep_note(HandleId handle, HandleNote note) override { latest_->keep_note(handle, note); }
  void finish_call(CallId call) override { latest_->finish_call(call); }
  void forget_inherited_calls(const std::set<CallId>& except) override {
    latest_->forget_inherited_calls(except);
  }
  Task<Result<std::string>> read_symlink(InodeId it) override { return latest_->read_symlink(it); }
  Task<Result<std::vector<Xattr>>> xattrs(InodeId it) override { return latest_->xattrs(it); }
  [[nodiscard]] bool may_be_privileged(InodeId it) const override {
    return latest_->may_be_privileged(it);
  }
  Task<Result<Attributes>> attributes(HandleId it) override { return latest_->attributes(it); }
  Task<Status> drop_privileges(HandleId it, bool all) override {
    return latest_->drop_privileges(it, all);
  }
  Task<Result<std::vector<Stretch>>> stretches(HandleId it, std::uint64_t offset,
                                               std::uint64_t bytes) override {
    return latest_->stretches(it, offset, bytes);
  }
  Task<Result<FileHolders>> holders(InodeId it) override { return latest_->holders(it); }
  [[nodiscard]] NodeId node() const override { return latest_->node(); }
  Task<SpaceUsage> space() override { return latest_->space(); }
  Task<Result<std::vector<Extent>>> extents(InodeId it, std::uint64_t first) override {
    return latest_->extents(it, first);
  }
  Task<Result<std::optional<CopyProgress>>> watch_copy(CopyToken it, bool abandon) override {
    return latest_->watch_copy(it, abandon);
  }
  Task<Result<SnapshotUsage>> measure_snapshot(InodeId it) override {
    return latest_->measure_snapshot(it);
  }
  void name_opener(HandleId it, const covol::Process& who) override {
    latest_->name_opener(it, who);
  }
  std::size_t open_handles() override { return latest_->open_handles(); }
  [[nodiscard]] std::vector<HandleUsage> handle_usage() const override;
  [[nodiscard]] const IoCounts& io_counts() const override { return latest_->io_counts(); }
  [[nodiscard]] CacheUsage cache_usage() const override { return latest_->cache_usage(); }
  Task<Result<std::vector<std::string>>> paths(std::vector<InodeId> all) override {
    return latest_->paths(all);
  }
  Task<Result<VolumeGrowth>> grow_volume() override { return latest_->grow_volume(); }
  Task<Result<std::vector<NodeId>>> settle_volume() override { return latest_->settle_volume(); }
  Task<Result<StoredRecord>> read_record(std::string key) override {
    return latest_->read_record(key);
  }
  Task<Status> write_record(std::string key, std::uint64_t version, Bytes value) override {
    return latest_->write_record(key, version, value);
  }

 private:
  template <typename Ask>
  std::invoke_result_t<Ask, Client&, CallId> relay(Ask ask);
  template <typename Ask>
  Task<Status> command(Ask ask);
  void tell(const std::function<void(Client&)>& news);

  Client* latest_;
  bool lost_ = false;
  bool given_up_ = false;
  std::uint64_t losses_ = 0;
  std::uint64_t last_call_ = 0;
  std::set<CallId> unanswered_;
  std::vector<std::function<void(Client&)>> untold_;
  std::size_t commands_ = 0;
  Condition changed_;
};

}  // namespace covol::test
