#include "client/file_table.h"

#include "client/commit_plan.h"

namespace covol {
namespace {

constexpr Duration kCommitAfter = std::chrono::milliseconds(700);
constexpr std::size_t kMaxBackgroundCommits = 64;
// An unused file keeps its grants, and so its place in the front end's cache, for this long.
constexpr Duration kCloseAfter = std::chrono::seconds(30);
constexpr Duration kCloseAfterWhenCrowded = std::chrono::seconds(1);
constexpr std::size_t kCrowdedAt = 4096;
// Then the node asks again, and so gets a grant that allows caching if the others have gone.
constexpr Duration kShareFor = std::chrono::seconds(30);

constexpr std::uint64_t kMaxSmallFileBytes = 64 * kKiB;

constexpr Duration kReviewInterval = std::chrono::seconds(30);

bool is_idle(const FileRef& file) { return file.use_count() == 1 && !file->is_dirty(); }

}  // namespace

FileTable::FileTable(Loop& loop, Link& link, LeasedDisk& disk, Allocator& allocator,
                     PageCache& pages, ReadCache& cache, Journal& journal, Gate& gate)
    : loop_(loop),
      link_(link),
      disk_(disk),
      allocator_(allocator),
      pages_(pages),
      cache_(cache),
      journal_(journal.is_kept() ? &journal : nullptr),
      gate_(gate),
      background_commits_(loop, kMaxBackgroundCommits) {}

void FileTable::inherit(std::map<InodeId, FileRef> files) {
  files_ = std::move(files);
  for (const auto& [inode, file] : files_) {
    file->journal = journal_;
    file->registered = true;
    file->last_used = loop_.now();
    // Until the coordinator says otherwise.
    file->followed = true;
  }
}

FileRef FileTable::get(InodeId inode) {
  FileRef& file = files_[inode];
  if (!file) file = std::make_shared<File>(loop_, inode);
  file->journal = journal_;
  file->last_used = loop_.now();
  return file;
}

FileRef FileTable::find(InodeId inode) const {
  const auto found = files_.find(inode);
  return found == files_.end() ? nullptr : found->second;
}

Task<Status> FileTable::open(File& file, op::Access access) {
  Status status = co_await link_.lease().wait_until_open();
  while (status.ok() && !file.registered) {
    const op::Acquire request{.inode = file.inode, .access = access};
    status = co_await acquire(file, request);
  }
  co_return status;
}

// Asks, or waits for the answer to somebody else's request, which may serve just as well.
Task<Status> FileTable::acquire(File& file, op::Acquire request) {
  if (file.acquiring) {
    co_await file.changed.wait();
    co_return Status{};
  }
  file.acquiring = true;
  const Result<op::Grant> grant = co_await link_.call(request);
  file.acquiring = false;
  if (file.shared.empty()) file.shared_since = loop_.now();
  if (grant.ok()) file.accept(*grant);
  file.changed.notify_all();
  co_return status_of(grant);
}

Task<Result<Claims::Claim>> FileTable::pin(File& file, op::Access access, std::uint64_t offset,
                                           std::uint64_t length_bytes, bool may_share) {
  for (;;) {
    Status status = link_.lease().standing();
    if (!status.ok()) co_return status.error();
    const Range needed = op::blocks_needed(offset, length_bytes, file.size_bytes);
    const Range touched{needed.begin, blocks_for(offset + length_bytes)};
    const bool recalled = file.recalled.overlaps(needed);
    const RangeSet& known = access == op::Access::kWrite ? file.vetted : file.mapped;
    const bool mapped = known.covers(touched);
    bool granted = mapped && file.holds(access, offset, length_bytes);
    if (!granted && may_share && mapped && file.shared.covers(needed)) {
      granted = may_share = file.can_share(access, offset, length_bytes);
    }
    if (granted && !recalled) {
      file.used = file.used.empty() ? needed
                                    : Range{std::min(file.used.begin, needed.begin),
                                            std::max(file.used.end, needed.end)};
      file.last_used = loop_.now();
      co_return Claims::Claim(file.pins, needed);
    }

    const KernelWait waiting(file);
    if (recalled) {
      co_await file.changed.wait();
    } else {
      const std::vector<Range> unknown = known.gaps(touched);
      const op::Acquire request{file.inode,
                                access,
                                offset,
                                length_bytes,
                                unknown.empty() ? touched.end : unknown.front().begin,
                                may_share && length_bytes <= op::kMaxRedirectedBytes};
      status = co_await acquire(file, request);
    }
    if (!status.ok()) co_return status.error();
  }
}

Task<> FileTable::review(File& file, std::uint64_t first_block) {
  const KernelWait waiting(file);
  while (file.acquiring) co_await file.changed.wait();
  const std::optional<Range> next = file.copy_on_write.at_or_after(first_block);
  if (!next) co_return;
  const std::uint64_t block = std::max(first_block, next->begin);
  const op::Acquire request{file.inode, op::Access::kWrite, block * kBlockBytes, 1, block};
  // Without an answer, they are only copied once more.
  [[maybe_unused]] const Status asked = co_await acquire(file, request);
}

Task<> FileTable::review_in_background(FileRef file) {
  const std::vector<Extent> covered =
      file->extents.within(Range::from(file->next_to_review), op::kMaxExtentsPerReply);
  const bool more = covered.size() == op::kMaxExtentsPerReply;
  const std::uint64_t first_block =
      std::exchange(file->next_to_review, more ? covered.back().in_file().end : 0);
  co_await review(*file, first_block);
}

Task<Status> FileTable::announce_size(File& file) {
  if (!file.followed || file.size_bytes <= file.announced_size_bytes) co_return Status{};
  const op::AnnounceSize request{file.inode, file.size_bytes};
  const Result<bool> followed = co_await link_.call(request);
  if (!followed.ok()) co_return followed.error();
  file.followed = *followed;
  file.announced_size_bytes = std::max(file.announced_size_bytes, request.size_bytes);
  co_return Status{};
}

Task<Status> FileTable::commit(FileRef file) {
  const auto turn = co_await file->commit_turn.acquire();
  if (!file->is_dirty()) co_return link_.lease().standing();
  const Status committed = co_await send_commits(*file);
  if (!committed.ok()) link_.lease().end("a commit failed: " + committed.error().message);
  co_return link_.lease().standing();
}

Task<Status> FileTable::send_commits(File& file) {
  // Only what was written before the flush begins may be committed after it.
  const std::uint64_t changes = file.changes;
  const TimePoint began = loop_.now();
  const std::vector<op::Commit> steps = plan_commit(file);
  const std::int64_t gained_blocks = file.uncommitted_blocks;
  file.remapped.clear();
  file.pooled.clear();
  file.extents_dropped = 0;
  file.may_split_shares = false;
  file.seams.clear();
  Status flushed = co_await disk_.flush();
  if (!flushed.ok()) co_return flushed;

  file.committing = true;
  for (const op::Commit& step : steps) {
    const Result<op::Done> done = co_await link_.call(step);
    if (!done.ok()) co_return done.error();
  }
  file.committing = false;
  file.changed.notify_all();
  file.uncommitted = file.remapped;
  file.uncommitted_blocks -= gained_blocks;
  file.committed_size_bytes = std::max(file.committed_size_bytes, steps.back().size_bytes);
  file.receipts.erase(file.receipts.begin(),
                      file.receipts.begin() + std::ssize(steps.back().receipts));
  file.dirty_since = began;
  if (file.changes == changes) file.modified.reset();
  file.note_commit();
  co_return Status{};
}

Task<> FileTable::commit_in_background(FileRef file) {
  file->commit_scheduled = true;
  const auto permit = co_await background_commits_.acquire();
  // A failure ends the incarnation, and the file's users hear of that.
  [[maybe_unused]] const Status committed = co_await commit(file);
  file->commit_scheduled = false;
}

Task<Status> FileTable::commit_all() {
  std::vector<Task<Status>> commits;
  for (const auto& [inode, file] : files_) {
    if (file->is_dirty()) commits.push_back(commit(file));
  }
  return run_all(loop_, std::move(commits));
}

Task<Result<Range>> FileTable::recall(msg::Recall recall) {
  const FileRef file = find(recall.inode);
  if (!file) co_return recall.blocks;
  const auto turn = co_await file->recall_turn.acquire();
  const Range blocks = file->generous_range(recall.blocks, loop_.now());
  // Invalidating writes mapped pages back, which must happen while we may still write them.
  if (file->writable.overlaps(blocks) && pages_.may_be_dirty(file->inode)) {
    co_await invalidate_for_recall(file, blocks);
  }
  file->recalled = blocks;
  while (file->pins.overlap(blocks)) co_await file->changed.wait();
  while (!recall.keep_reading && !cache_.drop_some(file->inode, blocks)) co_await yield(loop_);
  Status status = link_.lease().standing();
  if (file->may_write_in(blocks)) status = co_await commit(file);
  if (status.ok()) file->give_up(blocks, recall.keep_reading);
  if (status.ok() && !recall.keep_reading && file->maybe_cached) {
    co_await invalidate_for_recall(file, blocks);
  }
  if (file->writable.empty()) allocator_.release_windows(file->inode);
  file->recalled = {};
  file->changed.notify_all();
  if (!status.ok()) co_return status.error();
  co_return blocks;
}

// Waits for the invalidation, unless that may be waiting for a request that waits for this recall.
// PageCache::settle() covers the rest.
Task<> FileTable::invalidate_for_recall(FileRef file, Range blocks) {
  const auto done = std::make_shared<bool>(false);
  pages_.invalidate(file->inode, blocks, [done, file] {
    *done = true;
    file->changed.notify_all();
  });
  while (!*done && file->kernel_waits == 0 && link_.lease().standing().ok()) {
    co_await file->changed.wait();
  }
}

Task<Status> FileTable::give_back(InodeId inode, bool keep_reading) {
  const msg::Recall everything{inode, Range::all(), keep_reading};
  const Result<Range> released = co_await recall(everything);
  co_return status_of(released);
}

Task<> FileTable::stop_sharing(InodeId inode) {
  const op::StopSharing request{inode};
  // It fails only with the incarnation.
  [[maybe_unused]] const Result<op::Done> recalled = co_await link_.call(request);
}

Task<Status> FileTable::return_grants() {
  std::vector<Task<Status>> returns;
  for (const auto& [inode, file] : files_) {
    const bool caches = file->maybe_cached || cache_.enabled();
    if (file->may_write_in(Range::all()) || (!caches && !file->readable.empty())) {
      returns.push_back(give_back(inode, caches));
    }
  }
  return run_all(loop_, std::move(returns));
}

bool FileTable::let_go(const File& file) {
  if (!cache_.drop_some(file.inode, Range::all())) return false;
  if (file.maybe_cached) pages_.invalidate(file.inode, Range::all());
  allocator_.release_windows(file.inode);
  if (journal_ != nullptr) journal_->note(kept::LetGo{file.inode});
  link_.close_file(file.inode);
  return true;
}

bool FileTable::close_if(const std::function<bool(const File&)>& pick) {
  bool finished = true;
  std::erase_if(files_, [&](const auto& entry) {
    if (!is_idle(entry.second) || !pick(*entry.second)) return false;
    const bool gone = let_go(*entry.second);
    finished = finished && gone;
    return gone;
  });
  return finished;
}

void FileTable::close_when_idle(InodeId inode) {
  const auto found = files_.find(inode);
  if (found == files_.end()) return;
  found->second->unwanted = true;
  if (is_idle(found->second) && let_go(*found->second)) files_.erase(found);
}

void FileTable::finish_writing(InodeId inode) {
  const auto found = files_.find(inode);
  if (found == files_.end() || !is_idle(found->second)) return;
  File& file = *found->second;
  // One that is left empty is likely to be written later.
  if (file.size_bytes == 0 || file.size_bytes > kMaxSmallFileBytes || !file.shared.empty()) return;
  file.give_up(Range::all(), true);
  allocator_.release_windows(inode);
  link_.finish_writing(inode);
}

Task<Status> FileTable::vacate(std::set<InodeId> inodes) {
  std::vector<Task<Status>> commits;
  for (const InodeId inode : inodes) {
    if (const FileRef file = find(inode)) commits.push_back(commit(file));
  }
  Status committed = co_await run_all(loop_, std::move(commits));
  const auto is_named = [&inodes](const File& file) { return inodes.contains(file.inode); };
  while (!close_if(is_named)) co_await yield(loop_);
  co_return committed;
}

Task<Status> FileTable::close_idle_files() {
  Status committed = co_await commit_all();
  while (!close_if([](const File&) { return true; })) co_await yield(loop_);
  co_return committed;
}

void FileTable::tick() {
  const TimePoint now = loop_.now();
  const bool crowded = files_.size() > kCrowdedAt;
  close_if([&](const File& file) {
    if (file.unwanted) return true;
    if (crowded) return now - file.last_used >= kCloseAfterWhenCrowded;
    return now - file.last_used >= kCloseAfter && !cache_.holds_any(file.inode);
  });
  for (const auto& [inode, file] : files_) {
    if (file->is_dirty() && !file->commit_scheduled && now - file->dirty_since >= kCommitAfter) {
      gate_.spawn(commit_in_background(file));
    }
    if (file->has_copied && now - file->reviewed >= kReviewInterval && link_.attached()) {
      file->has_copied = false;
      file->reviewed = now;
      gate_.spawn(review_in_background(file));
    }
    if (!file->shared.empty() && now - file->shared_since >= kShareFor && link_.attached()) {
      file->shared_since = now;
      gate_.spawn(stop_sharing(inode));
    }
  }
}

std::vector<msg::HeldFile> FileTable::held() const {
  std::vector<msg::HeldFile> files;
  for (const auto& [inode, file] : files_) {
    if (!file->registered) continue;
    files.push_back({inode, file->readable.ranges(), file->writable.ranges(), file->follows,
                     file->shared.ranges()});
    for (const auto& [owner, holding] : file->locks.owners) {
      files.back().locks.push_back(holding.set.of(owner));
    }
  }
  return files;
}

void FileTable::abandon() {
  journal_ = nullptr;
  for (const auto& [inode, file] : files_) {
    file->journal = nullptr;
    if (file->maybe_cached) pages_.invalidate(inode, Range::all());
    cache_.drop(inode, Range::all());
    file->changed.notify_all();
    file->locks.freed.notify_all();
  }
}

}  // namespace covol
