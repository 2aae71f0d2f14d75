// The files that one incarnation has open, and the life of their grants: acquiring, committing,
// giving back. A file stays here, with its grants, for a while after its last user has gone.
#pragma once

#include <map>

#include "client/allocator.h"
#include "client/file.h"
#include "client/page_cache.h"
#include "client/read_cache.h"
#include "membership/leased_disk.h"

namespace covol {

// A file is in use for as long as anybody but the table has one of these.
using FileRef = std::shared_ptr<File>;

class FileTable {
 public:
  FileTable(Loop& loop, Link& link, LeasedDisk& disk, Allocator& allocator, PageCache& pages,
            ReadCache& cache, Journal& journal, Gate& gate);

  // Before anything else.
  void inherit(std::map<InodeId, FileRef> files);
  FileRef get(InodeId inode);
  // Null if the file is not here.
  [[nodiscard]] FileRef find(InodeId inode) const;
  // Makes sure that the coordinator keeps the file for this node, and takes what grant is free.
  Task<Status> open(File& file, op::Access access);

  // Gets the grant and the extents for these bytes. They stay until the claim ends. If the bytes
  // reach past the end of the file, the file's size is exact for that long. With `may_share`, the
  // grant may be a shared one.
  Task<Result<Claims::Claim>> pin(File& file, op::Access access, std::uint64_t offset,
                                  std::uint64_t length_bytes, bool may_share = false);
  // Asks which of a bounded number of blocks are still to be copied on write. Not under a pin.
  Task<> review(File& file, std::uint64_t first_block);
  // Call after each write, still under its pin.
  Task<Status> announce_size(File& file);
  // Flushes, then makes the file's mappings, size and time durable. A failure ends the incarnation.
  Task<Status> commit(FileRef file);
  Task<Status> commit_all();

  // Returns what was given up.
  Task<Result<Range>> recall(msg::Recall recall);
  // Unasked. Keeps only the read grants that cover a cache.
  Task<Status> return_grants();
  void close_when_idle(InodeId inode);
  // Gives up the right to write a small file that nothing uses. Other nodes can then see and cache
  // its attributes without asking this one.
  void finish_writing(InodeId inode);
  // Closes those of them that are idle.
  Task<Status> vacate(std::set<InodeId> inodes);
  Task<Status> close_idle_files();
  // Call often: starts the commits that are due, and closes the files that have rested.
  void tick();

  [[nodiscard]] const std::map<InodeId, FileRef>& all() const { return files_; }
  [[nodiscard]] std::vector<msg::HeldFile> held() const;
  // The incarnation has ended: wakes all that waits, and invalidates all that is cached.
  void abandon();

 private:
  // False if some of its cache is left, and it is still open.
  bool let_go(const File& file);
  Task<Status> acquire(File& file, op::Acquire request);
  Task<Status> send_commits(File& file);
  Task<> commit_in_background(FileRef file);
  Task<> review_in_background(FileRef file);
  Task<Status> give_back(InodeId inode, bool keep_reading);
  Task<> stop_sharing(InodeId inode);
  Task<> invalidate_for_recall(FileRef file, Range blocks);
  // Closes those that nothing uses, that are clean, and that `pick` agrees to. False if some of
  // them have too much in the cache for one call.
  bool close_if(const std::function<bool(const File&)>& pick);

  Loop& loop_;
  Link& link_;
  LeasedDisk& disk_;
  Allocator& allocator_;
  PageCache& pages_;
  ReadCache& cache_;
  Journal* journal_;  // Null if none is kept, or the incarnation has ended.
  Gate& gate_;
  Semaphore background_commits_;
  std::map<InodeId, FileRef> files_;
};

}  // namespace covol
