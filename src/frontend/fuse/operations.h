// Answers the kernel's requests from a Client, each in a task of its own. Node ids are inode
// numbers and file handles are the client's, so neither is translated.
//
// No request waits for another here, since one that is held back could own a page that an
// invalidation needs. The kernel sets the bound: kMaxBackground, plus one for each calling thread.
//
// While the volume is paused, requests wait here before they start, where they can be interrupted.
// Once started, only those that change nothing can be: a change could still take effect later.
#pragma once

#include <fuse_lowlevel.h>

#include <string>
#include <unordered_map>
#include <unordered_set>

#include "client/client.h"
#include "client/sparse.h"
#include "frontend/fuse/buffer_pool.h"
#include "frontend/fuse/interrupts.h"
#include "frontend/fuse/unanswered.h"
#include "runtime/sync.h"

namespace covol::fuse {

class Operations {
 public:
  static constexpr unsigned kMaxBackground = 256;

  Operations(Loop& loop, Client& client, std::string volume_name);

  // Both take this object as their user data.
  static fuse_lowlevel_ops table();
  static fuse_custom_io device_io();

  // Where the next request is to be read to.
  ByteSpan request_buffer();
  // Starts on the request that is there.
  void dispatch(fuse_session& session, std::size_t request_bytes);
  Task<> drain();
  // When the connection is lost, the kernel neither interrupts requests nor releases files. These
  // stand in for that: the first before drain(), the second after it.
  void end_lock_waits() { lock_waits_ended_ = true; }
  void close_handles();

  // In operations_restart.cpp. A new session must see the request that initialised the connection.
  void initialise_again(fuse_session& session, ByteView first_request);
  // Takes up the earlier process's handles, and the requests that it had read.
  void inherit(fuse_session& session, const std::vector<Bytes>& requests);
  // The kernel has no request waiting.
  void note_all_read();
  // Answers nothing more. Returns what the next process must answer.
  std::vector<Bytes> freeze();

 private:
  struct Write {
    InodeId inode;
    HandleId handle;
    std::uint64_t offset;
    ByteView data;
    BufferPool::Buffer request;  // Holds the data.
    int flags;                   // Of the open file.
    bool from_mapping;
    bool clears_set_id;  // The writer may not keep those bits.
    CallId call;
  };

  void dispatch_copy(fuse_session& session, ByteView request);
  void undo_inherited_open(CallId call);

  // In dispatch.cpp.
  static void add_name_handlers(fuse_lowlevel_ops& table);
  static void add_file_handlers(fuse_lowlevel_ops& table);
  static void add_xattr_handlers(fuse_lowlevel_ops& table);
  static void add_space_handlers(fuse_lowlevel_ops& table);
  static void add_lock_handlers(fuse_lowlevel_ops& table);
  // Without a type, it unlocks.
  static void set_lock(fuse_req_t request, HandleId handle, LockOwner owner,
                       std::optional<LockType> type, Range bytes, pid_t process, bool waits);
  template <auto Method, typename... Arguments>
  static void spawn(fuse_req_t request, Arguments... arguments);
  template <auto Method, typename... Arguments>
  static void spawn_on(std::optional<HandleId> handle, fuse_req_t request, Arguments... arguments);
  template <auto Method, typename... Arguments>
  static void spawn_even_if_paused(fuse_req_t request, Arguments... arguments);
  Task<> hold(fuse_req_t request, std::optional<HandleId> handle, Task<> work);
  // For a method that takes the request's CallId last.
  template <auto Method, typename... Arguments>
  static void spawn_change(fuse_req_t request, Arguments... arguments);
  ssize_t answer(int fd, iovec* parts, int count);
  static ssize_t write_to_device(int fd, iovec* parts, int count, void* self);

  Task<> lookup(fuse_req_t request, InodeId directory, std::string name);
  Task<> get_attributes(fuse_req_t request, InodeId inode, std::optional<HandleId> handle);
  Task<> set_attributes(fuse_req_t request, InodeId inode, std::optional<HandleId> handle,
                        struct stat values, int to_set, CallId call);
  Task<> read_symlink(fuse_req_t request, InodeId inode);
  Task<> make(fuse_req_t request, InodeId directory, std::string name, NewInode inode, CallId call);
  Task<> link(fuse_req_t request, InodeId inode, InodeId directory, std::string name, CallId call);
  Task<> unlink(fuse_req_t request, InodeId directory, std::string name, CallId call);
  Task<> remove_directory(fuse_req_t request, InodeId directory, std::string name, CallId call);
  Task<> rename(fuse_req_t request, InodeId from_directory, std::string from_name,
                InodeId to_directory, std::string to_name, unsigned flags, CallId call);
  Task<> list(fuse_req_t request, InodeId directory, std::size_t max_bytes, std::uint64_t cookie);
  Task<> space(fuse_req_t request);

  Task<> open(fuse_req_t request, InodeId inode, int flags, CallId call);
  Task<> create(fuse_req_t request, InodeId directory, std::string name, NewInode inode, int flags,
                CallId call);
  Task<Result<CreatedFile>> open_rival(InodeId directory, std::string name, std::uint32_t uid,
                                       int flags, OpenMode mode);
  Task<> read(fuse_req_t request, HandleId handle, std::uint64_t offset, std::size_t bytes);
  Task<> write(fuse_req_t request, Write write);
  Task<> flush(fuse_req_t request, HandleId handle);
  Task<> sync(fuse_req_t request, HandleId handle, SyncScope scope);
  Task<> change_space(fuse_req_t request, HandleId handle, SpaceChange change);
  Task<> seek(fuse_req_t request, HandleId handle, std::uint64_t offset, bool to_data);
  Task<> copy(fuse_req_t request, CopyRequest range);

  // In operations_xattrs.cpp. `room` is the size of the caller's buffer; zero asks for the size.
  Task<> get_xattr(fuse_req_t request, InodeId inode, std::string name, std::size_t room);
  Task<> list_xattrs(fuse_req_t request, InodeId inode, std::size_t room);
  Task<> change_xattr(fuse_req_t request, InodeId inode, XattrChange change, CallId call);
  Task<bool> may_keep_set_group_id(fuse_req_t request, InodeId inode);

  // In operations_locks.cpp.
  struct LockWait;
  Task<> try_lock(fuse_req_t request, HandleId handle, FileLock lock);
  Task<> wait_for_lock(fuse_req_t request, HandleId handle, FileLock lock);
  Task<> take_lock(HandleId handle, FileLock lock, std::shared_ptr<LockWait> wait);
  Task<> find_conflict(fuse_req_t request, HandleId handle, FileLock lock);
  void reply_locked(fuse_req_t request, const Result<LockOutcome>& outcome);

  void reply_error(fuse_req_t request, const Error& error);
  void reply_status(fuse_req_t request, const Status& status);
  void reply_entry(fuse_req_t request, const Result<Attributes>& attributes);
  void reply_attributes(fuse_req_t request, const Result<Attributes>& attributes);
  // `created` is null for a plain open.
  void reply_opened(fuse_req_t request, OpenedFile opened, int flags, const Attributes* created);
  void note(const Attributes& attributes);

  Loop& loop_;
  Client& client_;
  std::string volume_name_;
  BufferPool buffers_;
  BufferPool::Buffer request_;
  // Only regular files outlive their names in the catalog, but a FIFO or directory can be open too.
  std::unordered_map<InodeId, Attributes> others_last_seen_;
  std::unordered_set<HandleId> handles_;  // Those that the kernel has yet to release.
  Unanswered unanswered_;
  CallId dispatching_{};
  std::map<CallId, HandleId> inherited_opens_;  // Until all that is asked again has been read.
  bool inheriting_ = false;
  bool muted_ = false;
  bool lock_waits_ended_ = false;
  std::uint32_t extra_open_flags_ = 0;  // For the reply that is being sent.
  std::string last_logged_;
  Interrupts interrupts_;
  Gate gate_;
};

}  // namespace covol::fuse
