// The Client of a real volume. It outlives evictions: calls wait for the next incarnation, handles
// that only read carry on in it, and handles that could write or held a lock fail for good.
#pragma once

#include <map>
#include <unordered_map>

#include "client/io_counts.h"
#include "client/last_known.h"
#include "client/tenures.h"

namespace covol {

class VolumeClient final : public Client, public FileServer {
 public:
  // `log` may be null. Otherwise this process goes on from what is in it, and leaves the same.
  VolumeClient(Loop& loop, std::string volume_name, LastingLog* log);

  // Until run().
  [[nodiscard]] const std::optional<Legacy>& legacy() const { return legacy_; }
  // See Volume.
  void close_unclaimed();
  Task<> prepare_to_freeze(Duration patience);
  void freeze();
  // After freeze(): no write is in doubt.
  void note_rest() { journal_.note_rest(); }
  [[nodiscard]] bool is_recovering() const;

  // Joins the volume and stays in it until stop().
  Task<> run(Heartbeat& heartbeat, Dial dial);
  // Refuses new calls, commits for at most `patience`, then ends the incarnation.
  Task<> stop(Duration patience);
  // After stop(), with the Lun stopped if need be: waits for the last background task.
  Task<> drain() { return gate_.drain(); }

  // Null between incarnations.
  [[nodiscard]] const Link* current_link() const;
  [[nodiscard]] Duration read_latency() const { return read_latency_; }
  [[nodiscard]] bool keeps_being_evicted() const { return tenures_.keeps_being_evicted(); }
  void set_file_redirected(bool redirected) { tenures_.set_file_redirected(redirected); }
  ReadCache& cache() { return cache_; }
  [[nodiscard]] const ReadCache& cache() const { return cache_; }
  // Ends when that epoch is over, or when the successor is its coordinator.
  Task<Status> ask_for_hand_over(Epoch epoch, NodeId successor);

  void start(op::FileWork work, Errand errand, Future<Result<Bytes>> response) override;

  Task<> set_invalidator(CacheInvalidator* invalidator) override;
  [[nodiscard]] bool paused(std::optional<HandleId> handle) const override;
  std::vector<InheritedHandle> claim_inherited(HandleKeeper keeper,
                                               const std::string& name) override;
  void keep_note(HandleId handle, HandleNote note) override;
  void finish_call(CallId id) override { journal_.finish_call(id); }
  void forget_inherited_calls(const std::set<CallId>& except) override {
    journal_.forget_inherited_calls(except);
  }
  Task<Result<Attributes>> lookup(InodeId directory, std::string name) override;
  Task<Result<Attributes>> attributes(InodeId inode) override;
  Task<Result<Attributes>> change_attributes(InodeId inode, AttributeChange change,
                                             CallId id) override;
  Task<Result<Attributes>> create(InodeId directory, std::string name, NewInode inode,
                                  CallId id) override;
  Task<Result<Attributes>> link(InodeId inode, InodeId directory, std::string name,
                                CallId id) override;
  Task<Status> unlink(InodeId directory, std::string name, CallId id) override;
  Task<Status> remove_directory(InodeId directory, std::string name, CallId id) override;
  Task<Status> rename(InodeId from_directory, std::string from_name, InodeId to_directory,
                      std::string to_name, RenameMode mode, CallId id) override;
  Task<Result<std::string>> read_symlink(InodeId inode) override;
  Task<Result<std::vector<DirectoryEntry>>> list(InodeId directory, std::uint64_t cookie) override;
  Task<Result<std::vector<Xattr>>> xattrs(InodeId inode) override;
  [[nodiscard]] bool may_be_privileged(InodeId inode) const override;
  Task<Status> change_xattr(InodeId inode, XattrChange change, CallId id) override;
  Task<Result<OpenedFile>> open(InodeId inode, OpenMode mode) override;
  Task<Result<CreatedFile>> create_and_open(InodeId directory, std::string name, NewInode inode,
                                            OpenMode mode) override;
  Task<Result<Attributes>> attributes(HandleId handle) override;
  Task<Result<Attributes>> change_attributes(HandleId handle, AttributeChange change,
                                             CallId id) override;
  Task<Status> drop_privileges(HandleId handle, bool set_id_too) override;
  Task<Result<std::size_t>> read(HandleId handle, std::uint64_t offset, Scatter data) override;
  Task<Status> write(HandleId handle, std::uint64_t offset, Gather data) override;
  Task<Status> append(HandleId handle, ByteView data, CallId id) override;
  Task<Status> change_space(HandleId handle, SpaceChange change) override;
  Task<Result<std::vector<Stretch>>> stretches(HandleId handle, std::uint64_t offset,
                                               std::uint64_t length_bytes) override;
  Task<Status> sync(HandleId handle, SyncScope scope) override;
  Task<Status> flush(HandleId handle) override;
  void close(HandleId handle) override;
  Task<Result<LockOutcome>> lock(HandleId handle, LockRequest request) override;
  Result<LockOutcome> unlock(HandleId handle, LockOwner owner, Range bytes) override;
  Task<Result<std::optional<HeldLock>>> find_conflict(HandleId handle, FileLock lock) override;
  Task<Result<FileHolders>> holders(InodeId inode) override;
  [[nodiscard]] NodeId node() const override { return node_; }
  Task<SpaceUsage> space() override;
  Task<Result<std::vector<Extent>>> extents(InodeId inode, std::uint64_t first_block) override;
  Task<Result<std::uint64_t>> share_blocks(HandleId from, Range blocks, HandleId to,
                                           std::uint64_t to_block) override;
  Task<Status> clone(InodeId source, InodeId directory, std::string name, CopyToken token) override;
  Task<Status> create_snapshot(std::string name, std::vector<std::string> path,
                               CopyToken token) override;
  Task<Status> restore_snapshot(std::string name, std::vector<std::string> path,
                                CopyToken token) override;
  Task<Result<std::optional<CopyProgress>>> watch_copy(CopyToken token, bool abandon) override;
  Task<Status> delete_snapshot(std::string name) override;
  Task<Result<std::vector<Snapshot>>> snapshots() override;
  Task<Result<SnapshotUsage>> measure_snapshot(InodeId root) override;
  void name_opener(HandleId handle, const Process& opener) override;
  std::size_t open_handles() override;
  [[nodiscard]] std::vector<HandleUsage> handle_usage() const override;
  [[nodiscard]] const IoCounts& io_counts() const override { return io_counts_; }
  [[nodiscard]] CacheUsage cache_usage() const override { return cache_.usage(); }
  Task<Result<std::vector<std::string>>> paths(std::vector<InodeId> inodes) override;
  Task<Result<VolumeGrowth>> grow_volume() override;
  Task<Result<std::vector<NodeId>>> settle_volume() override;
  Task<Result<StoredRecord>> read_record(std::string key) override;
  Task<Status> write_record(std::string key, std::uint64_t expected_version, Bytes value) override;

 private:
  struct Handle {
    OpenMode mode;
    std::shared_ptr<Tenure> tenure;
    FileRef file;
    TimePoint opened;
    RecentIo io;
    Process opener{};
    bool made_the_file = false;
    bool lost = false;  // Before this process.
    HandleNote note{};
  };
  struct Access {
    Tenures::Use tenure;
    FileRef file;
    OpenMode mode;
  };

  // A file whose close has returned before its commit. It gets no new name on this node until that
  // has succeeded, or it is opened for writing again, lest an empty file replace a good one.
  struct Unconfirmed {
    std::size_t closes = 0;
    bool lost = false;
  };

  template <typename Op>
  Task<Result<typename Op::Response>> call(Op operation, CallId id = {});
  Task<Result<Attributes>> current_attributes(InodeId inode);
  Task<Result<Attributes>> settled_attributes(InodeId inode);
  Task<Result<Attributes>> refreshed(Task<Result<Attributes>> change);
  OpenedFile add_handle(FileRef file, OpenMode mode);
  Task<Result<OpenedFile>> open_at_once(InodeId inode, OpenMode mode);
  Task<Result<OpenedFile>> open_in(Tenure& tenure, InodeId inode, OpenMode mode);
  Task<Result<CreatedFile>> create_in(Tenure& tenure, op::Create request, OpenMode mode);
  // Fails if the handle is not open, or has ended with its incarnation.
  [[nodiscard]] Status check(HandleId handle) const;
  Task<Result<Access>> access(HandleId handle);
  Task<Result<Access>> access_for_writing(HandleId handle);
  // Runs `action`, and again if it fails with kFenced and the handle carries on.
  template <typename Action>
  std::invoke_result_t<Action, const Access&> retrying(HandleId handle, Action action);
  // There are no bytes if it failed.
  void count_io(HandleId handle, IoKind kind, TimePoint started,
                std::optional<std::uint64_t> bytes);
  // Counts it, and passes `outcome` on.
  Status counted(HandleId handle, IoKind kind, TimePoint started, std::uint64_t bytes,
                 Status outcome);
  Status finish_change(const Access& it, Range blocks, bool redirected);
  Task<Status> confirm_closed(InodeId inode);
  // Adds what the name leads to, if that is cached.
  void guess(InodeId directory, const std::string& name, std::vector<InodeId>& guessed) const;
  Task<Status> confirm_closed(InodeId directory, std::string name);
  Task<Status> write_at(HandleId handle, std::optional<std::uint64_t> offset, Gather data,
                        CallId id);
  Task<> run_errand(op::FileWork work, Errand errand, Future<Result<Bytes>> response);
  Task<> sync_for_close(Access it, Future<Status> outcome);
  Task<> watch_close(InodeId inode, Future<Status> outcome);
  Task<> commit_everything(std::shared_ptr<Tenure> tenure, Future<Status> outcome);

  // In volume_client_restart.cpp.
  void begin_journal(const Heartbeat& heartbeat, const MakeTenure& make);
  void inherit_handle(const kept::Opened& it, const std::shared_ptr<Tenure>& tenure);
  void note_handle(HandleId handle);
  void note_unconfirmed(InodeId inode);
  void recount();

  Loop& loop_;
  std::string name_;
  Gate gate_;
  std::optional<Legacy> legacy_;
  bool legacy_has_users_ = true;
  Journal journal_;
  PageCache pages_;
  ReadCache cache_;
  Tenures tenures_;
  LastKnown<Attributes> root_;
  LastKnown<SpaceUsage> space_;
  std::unordered_map<HandleId, Handle> handles_;
  std::set<HandleId> unclaimed_;
  std::uint64_t last_handle_ = 0;
  std::map<InodeId, Unconfirmed> unconfirmed_;
  Condition confirmed_;
  NodeId node_{};
  const Route* route_ = nullptr;
  Duration read_latency_{};
  IoCounts io_counts_;
};

}  // namespace covol
