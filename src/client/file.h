// What this node holds and knows of one regular file.
#pragma once

#include <list>
#include <map>
#include <set>

#include "client/client.h"
#include "client/extent_map.h"
#include "client/journal.h"
#include "protocol/messages.h"
#include "runtime/sync.h"

namespace covol {

// Ranges of a file that are in use. A claim ends when it is destroyed.
class Claims {
 public:
  class Claim {
   public:
    Claim(Claims& claims, Range blocks)
        : claims_(&claims), entry_(claims.ranges_.insert(claims.ranges_.end(), blocks)) {}
    Claim(Claim&& other) noexcept
        : claims_(std::exchange(other.claims_, nullptr)), entry_(other.entry_) {}
    Claim& operator=(Claim&&) = delete;
    ~Claim();

   private:
    Claims* claims_;
    std::list<Range>::iterator entry_;
  };

  // `ended` is notified when a claim ends.
  explicit Claims(Condition& ended) : ended_(ended) {}
  [[nodiscard]] bool overlap(Range blocks) const;

 private:
  Condition& ended_;
  std::list<Range> ranges_;
};

// The blocks that some bytes of a file touch.
constexpr Range blocks_of(std::uint64_t offset, std::uint64_t length_bytes) {
  return {offset / kBlockBytes, blocks_for(offset + length_bytes)};
}

// See LockKeeper.
struct FileLocks {
  struct Holding {
    LockSet set;
    HandleId handle{};  // Through which it last locked.
  };

  explicit FileLocks(Loop& loop) : turn(loop), freed(loop) {}

  std::map<LockOwner, Holding> owners;
  Mutex turn;
  std::optional<LockOwner> asking;  // Who has the turn, unless it has unlocked something since.
  std::uint64_t retries = 0;        // Counts the notifications of `freed`.
  Condition freed;
};

struct File {
  File(Loop& loop, InodeId its_inode)
      : inode(its_inode),
        reviewed(loop.now()),
        changed(loop),
        pins(changed),
        writes(changed),
        reads(changed),
        punches(changed),
        recall_turn(loop),
        commit_turn(loop),
        append_turn(loop),
        locks(loop) {}

  void accept(const op::Grant& grant);
  // Everything in these blocks has been committed.
  void give_up(Range blocks, bool keep_reading);
  // What to give up when `asked` is recalled: also the blocks beyond it that are not in use here,
  // which saves the other node a recall for each of them.
  [[nodiscard]] Range generous_range(Range asked, TimePoint now) const;
  // These change the map, on this node only until a commit.
  void add_from_pool(const Extent& extent);
  // Takes the place of blocks that were to be copied on write. Nobody may be reading those.
  void replace_from_pool(const Extent& extent);
  // The same blocks, now written or now reserved.
  void remap(const Extent& extent);
  // Not before a commit has begun to take them out of the pool.
  void unmap(const Extent& extent);
  void add_receipt(op::Receipt receipt, std::uint64_t offset);
  // Notes a finished write that reached `end`, or a growth to it. It must follow each of those
  // changes without a wait, as the journal gets them with it.
  void note_change(std::uint64_t end, Loop& loop);
  // For the journal: a commit has ended; or all that it should know.
  void note_commit() const;
  void recount() const;

  // Whether a grant that is not a shared one allows this.
  [[nodiscard]] bool holds(op::Access access, std::uint64_t offset,
                           std::uint64_t length_bytes) const;
  // Whether a shared grant would allow this.
  [[nodiscard]] bool can_share(op::Access access, std::uint64_t offset,
                               std::uint64_t length_bytes) const;
  [[nodiscard]] bool may_write_in(Range blocks) const {
    return writable.overlaps(blocks) || shared.overlaps(blocks);
  }
  [[nodiscard]] bool needs_commit_for_data() const {
    return !uncommitted.empty() || size_bytes > committed_size_bytes;
  }
  [[nodiscard]] bool is_dirty() const { return modified.has_value(); }
  [[nodiscard]] msg::Uncommitted uncommitted_state() const;

  const InodeId inode;
  Journal* journal = nullptr;  // While the file belongs to an incarnation that stands.
  bool registered = false;     // The coordinator keeps the file in being for this node.

  RangeSet readable;  // Includes what is writable.
  RangeSet writable;
  RangeSet shared;
  TimePoint shared_since;
  // Where `extents` is complete; within what is readable or shared. Where it is only shared, other
  // nodes may have written the reserved blocks.
  RangeSet mapped;
  ExtentMap extents;
  // The part of `mapped` where `copy_on_write` is known, as it must be for a write. Blocks become
  // shared only while nobody may write them, so this ends with the right to write.
  RangeSet vetted;
  RangeSet copy_on_write;
  // Nobody says when blocks cease to be shared. So while it copies some, a node asks now and then.
  bool has_copied = false;  // Since it last asked.
  TimePoint reviewed;
  std::uint64_t next_to_review = 0;
  // The file is at least this long; exactly, if the tail from here on is held.
  std::uint64_t size_bytes = 0;
  // The bytes from the end of the file to the end of its block are zeros on the LUN. A truncation
  // or a crash may have left anything there.
  bool tail_is_clean = false;

  bool privileged = false;  // As of the latest grant.
  bool follows = false;     // Other nodes tell this one when the file grows.
  bool followed = false;    // This node must tell others, past `announced_size_bytes`.
  std::uint64_t announced_size_bytes = 0;

  RangeSet uncommitted;                 // Where only this node knows the map.
  std::int64_t uncommitted_blocks = 0;  // Gained, less those lost.
  // Since the last commit began: where the map has changed, where it has blocks from the pool, and
  // how many extents have dropped out of it.
  RangeSet remapped;
  RangeSet pooled;
  std::size_t extents_dropped = 0;
  bool may_split_shares = false;  // Likewise: the catalog was found to have room for that.
  std::set<std::uint64_t> seams;  // Likewise: where the extents ended that writes have replaced.
  bool committing = false;        // The catalog may or may not have a part of it.
  std::vector<op::Receipt> receipts;  // For other nodes' appends that are among them.
  std::uint64_t committed_size_bytes = 0;
  std::optional<FileTime> modified;  // Set while anything is uncommitted.
  std::uint64_t changes = 0;         // Counts them.
  TimePoint dirty_since;

  Condition changed;
  Claims pins;     // I/O under way, which a recall waits for.
  Claims writes;   // Blocks being written, which other writes wait for.
  Claims reads;    // Blocks being read, which must stay the file's.
  Claims punches;  // Blocks about to leave the file, which new reads wait for.
  Range recalled;  // No new I/O may start here.
  bool acquiring = false;
  std::size_t kernel_waits = 0;  // See KernelWait.
  bool commit_scheduled = false;
  Mutex recall_turn;
  Mutex commit_turn;
  Mutex append_turn;
  FileLocks locks;

  Range used;  // Spans the blocks that this node has used since it last lost any of those.
  TimePoint last_used;
  std::optional<TimePoint> last_redirected_write;
  bool maybe_cached = false;  // By the front end.
  bool unwanted = false;      // Close it as soon as nothing uses it.

 private:
  void forget_stale_reservations(Range blocks);
  void add_uncommitted_to_journal() const;
};

// Marks a request that waits for the coordinator while the kernel may be holding the file's pages
// for it: locked, or kept from being written back. A recall must not wait for an invalidation then.
class KernelWait {
 public:
  explicit KernelWait(File& file) : file_(file) {
    if (++file_.kernel_waits == 1) file_.changed.notify_all();
  }
  KernelWait(const KernelWait&) = delete;
  KernelWait& operator=(const KernelWait&) = delete;
  ~KernelWait() { --file_.kernel_waits; }

 private:
  File& file_;
};

}  // namespace covol
