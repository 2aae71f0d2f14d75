// A node's view of one volume: the file system that front ends translate to. Call it only from the
// volume's loop. It checks no permissions; that is the front end's job.
//
// A call waits for as long as the node lacks the lease or the coordinator that it needs. Changes
// of names and attributes are durable when they return; written data is after sync(). Every change
// is visible on all nodes when it returns. Buffers must live until the call ends.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/result.h"
#include "base/spans.h"
#include "format/file_types.h"
#include "protocol/locks.h"
#include "runtime/task.h"

namespace covol {

// A front end's cache of file contents, such as the kernel's page cache.
//
// The front end must ask attributes() or lookup() before it answers a read from that cache. Those
// wait for invalidations under way, which lets a node give a grant back while an invalidation is
// stuck behind a request that itself waits for a grant.
class CacheInvalidator {
 public:
  virtual ~CacheInvalidator() = default;

  // Ends when nothing that was cached before the call is left in these blocks of the file. Requests
  // must be served meanwhile, and one file's invalidation must not hold up the loop.
  virtual Task<> invalidate(InodeId inode, Range blocks) = 0;
  // The file is now at least this long. It counts as an invalidation. If the file has a cached
  // handle, `last_byte` is true, so it may be left in the cache until this ends.
  virtual Task<> extend(InodeId inode, std::uint64_t size_bytes, std::byte last_byte) = 0;
  // Starts on the requests that have been queued for the front end. The kernel lets close() return
  // before it tells of that, and with it of the end of a lock.
  virtual void catch_up() {}
};

enum class HandleId : std::uint64_t {};

// A front end's name for a request, which is the same if the next process is asked it again. A
// change that has one takes effect once. Zero is none.
enum class CallId : std::uint64_t {};

// Which front end claims a handle after a restart. The numbers are handed over.
enum class HandleKeeper : std::uint8_t { kNobody, kMount, kExport };

struct OpenMode {
  bool writable = false;
  bool cached = false;  // The front end caches what passes through this handle.
  // The front end cuts reads short at the size that it last heard of, without asking. So it must be
  // told of growth on other nodes, which costs each write that extends the file a round trip.
  bool follows_size = false;
  HandleKeeper keeper = HandleKeeper::kNobody;
  CallId call{};  // That opens it.

  static auto fields(auto& self) {
    return std::tie(self.writable, self.cached, self.follows_size, self.keeper, self.call);
  }
};

// What a front end tells its successor about a handle.
struct HandleNote {
  std::string name;
  Bytes contents;

  bool operator==(const HandleNote&) const = default;
  static auto fields(auto& self) { return std::tie(self.name, self.contents); }
};

struct InheritedHandle {
  HandleId handle{};
  InodeId inode{};
  OpenMode mode;
  Bytes note;
};

struct OpenedFile {
  HandleId handle{};
  bool cache_valid = false;  // If not, the front end drops what it has cached of the file.
};

struct CreatedFile {
  Attributes attributes;
  OpenedFile opened;
};

enum class SyncScope : std::uint8_t { kData, kDataAndTimes };

struct LockRequest {
  FileLock lock;
  bool waits = false;  // For other owners to let go.
  // Asked just before the lock is granted, and now and then while the call waits. Once it says yes,
  // the call takes nothing, and soon ends.
  std::function<bool()> abandoned = [] { return false; };
};

enum class LockOutcome : std::uint8_t { kDone, kBusy, kTooMany };

// Of one volume on one node. The counts are of reads since the daemon started, while the cache had
// a size; a read is a hit if it needed nothing from the LUN or from another node.
struct CacheUsage {
  std::uint64_t size_bytes = 0;
  std::uint64_t used_bytes = 0;
  std::uint64_t hits = 0;
  std::uint64_t misses = 0;

  static auto fields(auto& self) {
    return std::tie(self.size_bytes, self.used_bytes, self.hits, self.misses);
  }
};

class IoCounts;
struct HandleUsage;

class Client {
 public:
  virtual ~Client() = default;

  // At most one. Ends, after passing nullptr, when the former one is no longer in use.
  virtual Task<> set_invalidator(CacheInvalidator* invalidator) = 0;
  // Whether a call, on this handle if one is given, would now begin by waiting for the lease. Calls
  // cannot be cancelled, so a front end whose callers may give up holds them back meanwhile.
  [[nodiscard]] virtual bool paused(std::optional<HandleId> handle) const = 0;

  // The handles of an earlier process whose notes have this name. They are the caller's to close,
  // and work as they would have for that process. Set the invalidator first.
  virtual std::vector<InheritedHandle> claim_inherited(HandleKeeper keeper,
                                                       const std::string& name) = 0;
  virtual void keep_note(HandleId handle, HandleNote note) = 0;
  // It has been answered, and will not be asked again.
  virtual void finish_call(CallId call) = 0;
  // Nor will those of earlier processes, but for these.
  virtual void forget_inherited_calls(const std::set<CallId>& except) = 0;

  virtual Task<Result<Attributes>> lookup(InodeId directory, std::string name) = 0;
  // For the root, answers with the last known values while the volume is paused.
  virtual Task<Result<Attributes>> attributes(InodeId inode) = 0;
  virtual Task<Result<Attributes>> change_attributes(InodeId inode, AttributeChange change,
                                                     CallId call = {}) = 0;
  virtual Task<Result<Attributes>> create(InodeId directory, std::string name, NewInode inode,
                                          CallId call = {}) = 0;
  virtual Task<Result<Attributes>> link(InodeId inode, InodeId directory, std::string name,
                                        CallId call = {}) = 0;
  virtual Task<Status> unlink(InodeId directory, std::string name, CallId call = {}) = 0;
  virtual Task<Status> remove_directory(InodeId directory, std::string name, CallId call = {}) = 0;
  virtual Task<Status> rename(InodeId from_directory, std::string from_name, InodeId to_directory,
                              std::string to_name, RenameMode mode, CallId call = {}) = 0;
  virtual Task<Result<std::string>> read_symlink(InodeId inode) = 0;
  // Some of the entries after `cookie`, "." and ".." first; start with zero. None at the end.
  virtual Task<Result<std::vector<DirectoryEntry>>> list(InodeId directory,
                                                         std::uint64_t cookie) = 0;

  // All of them, in order of name.
  virtual Task<Result<std::vector<Xattr>>> xattrs(InodeId inode) = 0;
  // False only if a grant shows that the file has neither a set-id bit nor capabilities. That lets
  // a write go ahead without asking the coordinator.
  [[nodiscard]] virtual bool may_be_privileged(InodeId inode) const = 0;
  // A precondition that is not met gives kExists or kNotFound.
  virtual Task<Status> change_xattr(InodeId inode, XattrChange change, CallId call = {}) = 0;

  virtual Task<Result<OpenedFile>> open(InodeId inode, OpenMode mode) = 0;
  // Fails with kExists if the name is taken.
  virtual Task<Result<CreatedFile>> create_and_open(InodeId directory, std::string name,
                                                    NewInode inode, OpenMode mode) = 0;
  // For a front end that is about to read from its cache. If the file has grown behind its back, it
  // is also told through extend(): the kernel ignores attributes that overlap an invalidation.
  virtual Task<Result<Attributes>> attributes(HandleId handle) = 0;
  // Unlike a change by inode, this is not made in the name of an incarnation that has ended.
  virtual Task<Result<Attributes>> change_attributes(HandleId handle, AttributeChange change,
                                                     CallId call = {}) = 0;
  // Before a write: takes away the file's capabilities, and perhaps its set-id bits. The front end
  // may be holding the file's pages meanwhile.
  virtual Task<Status> drop_privileges(HandleId handle, bool set_id_too) = 0;
  // Any alignment. Short only at the end of the file.
  virtual Task<Result<std::size_t>> read(HandleId handle, std::uint64_t offset, Scatter data) = 0;
  virtual Task<Status> write(HandleId handle, std::uint64_t offset, Gather data) = 0;
  // Writes at the true end of the file, atomically across nodes.
  virtual Task<Status> append(HandleId handle, ByteView data, CallId call = {}) = 0;
  // Any alignment. It counts as a write, so it is durable after sync().
  virtual Task<Status> change_space(HandleId handle, SpaceChange change) = 0;
  // What a start of these bytes holds, with every node's writes. Stretches meet at the edges of
  // blocks, and stop at the end of the file. There are none only if `offset` is at or past that.
  virtual Task<Result<std::vector<Stretch>>> stretches(HandleId handle, std::uint64_t offset,
                                                       std::uint64_t length_bytes) = 0;
  // Makes every write to the file that has returned, on any node, survive a power cut.
  virtual Task<Status> sync(HandleId handle, SyncScope scope) = 0;
  // Makes this node's writes to the file durable, if the handle can write. For when a descriptor is
  // closed: `sync` never reaches a FUSE mount, and many programs rename a file without fsync. It
  // does not wait out an outage, since a process closes what it inherits whenever it starts
  // another.
  virtual Task<Status> flush(HandleId handle) = 0;
  // Also ends the locks of the owners that last locked through this handle.
  virtual void close(HandleId handle) = 0;

  // Replaces what the owner holds in these bytes. Unless the outcome is kDone, nothing has changed.
  virtual Task<Result<LockOutcome>> lock(HandleId handle, LockRequest request) = 0;
  // Never waits, and is visible everywhere at once. kTooMany: it would split a range.
  virtual Result<LockOutcome> unlock(HandleId handle, LockOwner owner, Range bytes) = 0;
  // A lock of another owner that is in the way of this one.
  virtual Task<Result<std::optional<HeldLock>>> find_conflict(HandleId handle, FileLock lock) = 0;
  virtual Task<Result<FileHolders>> holders(InodeId inode) = 0;
  // The node that this client runs on. Known once a file has been opened.
  [[nodiscard]] virtual NodeId node() const = 0;

  // Waits briefly at most: gives the last known figures if the coordinator is slow to answer.
  virtual Task<SpaceUsage> space() = 0;
  // Some of the file's extents from `first_block` on, with every node's writes. None at the end.
  virtual Task<Result<std::vector<Extent>>> extents(InodeId inode, std::uint64_t first_block) = 0;

  // Makes whole blocks of `to` the same as those of `from`, moving no data, and grows it to their
  // end. It does a start of them, durably, and returns how many: none if `from` has no whole block
  // there. kConflict: `to` ends before them, in the middle of a block.
  virtual Task<Result<std::uint64_t>> share_blocks(HandleId from, Range blocks, HandleId to,
                                                   std::uint64_t to_block) = 0;
  // The next three copy a file or a whole tree as it is at one instant, with every node's writes,
  // and move no data. They take effect whole or not at all. A path starts at the root.
  virtual Task<Status> clone(InodeId source, InodeId directory, std::string name,
                             CopyToken token) = 0;
  virtual Task<Status> create_snapshot(std::string name, std::vector<std::string> path,
                                       CopyToken token) = 0;
  // Replaces what is at `path`. kRefused: a file there is open.
  virtual Task<Status> restore_snapshot(std::string name, std::vector<std::string> path,
                                        CopyToken token) = 0;
  // Nothing unless that copy is under way. With `abandon`, it fails unless it is all but done.
  virtual Task<Result<std::optional<CopyProgress>>> watch_copy(CopyToken token, bool abandon) = 0;
  // Its files that are open can be read until they are closed.
  virtual Task<Status> delete_snapshot(std::string name) = 0;
  // Oldest first.
  virtual Task<Result<std::vector<Snapshot>>> snapshots() = 0;
  // Takes time in proportion to its extents.
  virtual Task<Result<SnapshotUsage>> measure_snapshot(InodeId root) = 0;

  // Only the first name counts. A handle that has none takes that of whoever locks through it.
  virtual void name_opener(HandleId handle, const Process& opener) = 0;
  // Has the front end catch up first, so a close() that has returned is counted.
  virtual std::size_t open_handles() = 0;
  [[nodiscard]] virtual std::vector<HandleUsage> handle_usage() const = 0;
  [[nodiscard]] virtual const IoCounts& io_counts() const = 0;
  [[nodiscard]] virtual CacheUsage cache_usage() const = 0;
  // A present path of each of at most 256 files, with no leading "/". Empty if none was found.
  virtual Task<Result<std::vector<std::string>>> paths(std::vector<InodeId> inodes) = 0;

  // Makes the volume as large as its LUN is now.
  virtual Task<Result<VolumeGrowth>> grow_volume() = 0;
  // For a file-redirected volume. If it names no node, every write that had returned anywhere is
  // committed and flushed, and only the coordinator's node still writes file data.
  virtual Task<Result<std::vector<NodeId>>> settle_volume() = 0;

  virtual Task<Result<StoredRecord>> read_record(std::string key) = 0;
  // Stores `value` as version `expected_version` + 1, or fails with kConflict.
  virtual Task<Status> write_record(std::string key, std::uint64_t expected_version,
                                    Bytes value) = 0;
};

}  // namespace covol
