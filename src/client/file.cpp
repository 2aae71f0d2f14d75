#include "client/file.h"

#include <algorithm>

namespace covol {
namespace {

// A file that has not been used for this long is given up whole at the first recall.
constexpr Duration kRestingAfter = std::chrono::seconds(1);

}  // namespace

Claims::Claim::~Claim() {
  if (claims_ == nullptr) return;
  claims_->ranges_.erase(entry_);
  claims_->ended_.notify_all();
}

bool Claims::overlap(Range blocks) const {
  return std::ranges::any_of(ranges_, [&](Range claimed) { return claimed.overlaps(blocks); });
}

void File::forget_stale_reservations(Range blocks) {
  for (const Range run : shared.ranges(blocks)) {
    for (const Range only_shared : readable.gaps(run)) {
      for (const Extent& extent : extents.within(only_shared)) {
        if (!extent.reserved) continue;
        extents.remove(extent.in_file());
        mapped.remove(extent.in_file());
        vetted.remove(extent.in_file());
      }
    }
  }
}

void File::accept(const op::Grant& grant) {
  registered = true;
  // Without a grant, nobody would tell us of a truncation.
  if (grant.blocks.empty()) return;
  if (journal != nullptr) {
    journal->note(
        kept::Granted{inode, grant.access, grant.blocks, grant.size_bytes, grant.privileged});
  }
  if (grant.access == op::Access::kShared) {
    shared.add(grant.blocks);
  } else {
    forget_stale_reservations(grant.blocks);
    readable.add(grant.blocks);
  }
  if (grant.access == op::Access::kWrite) writable.add(grant.blocks);
  size_bytes = std::max(size_bytes, grant.size_bytes);
  committed_size_bytes = std::max(committed_size_bytes, grant.size_bytes);
  followed = grant.followed;
  privileged = grant.privileged;
  announced_size_bytes = std::max(announced_size_bytes, grant.size_bytes);
  // Where the map is known already, ours is the newer one.
  for (const Extent& extent : grant.extents) {
    for (const Range unknown : mapped.gaps(extent.in_file()))
      extents.add(extent.clipped_to(unknown));
  }
  mapped.add(grant.mapped);
  if (grant.access == op::Access::kRead) return;
  // Where it is known already, this node may have replaced blocks, and others let go of them.
  RangeSet told;
  for (const Range blocks : grant.copy_on_write) {
    told.add(blocks);
    for (const Range unknown : vetted.gaps(blocks.clipped_to(grant.mapped))) {
      copy_on_write.add(unknown);
    }
  }
  for (const Range unshared : told.gaps(grant.mapped)) copy_on_write.remove(unshared);
  vetted.add(grant.mapped);
}

void File::give_up(Range blocks, bool keep_reading) {
  INVARIANT(!uncommitted.overlaps(blocks));
  if (journal != nullptr) journal->note(kept::GaveUp{inode, blocks, keep_reading});
  writable.remove(blocks);
  vetted.remove(blocks);
  copy_on_write.remove(blocks);
  if (blocks.end > size_bytes / kBlockBytes) tail_is_clean = false;
  if (blocks.overlaps(used)) used = {};
  shared.remove(blocks);
  if (!keep_reading) readable.remove(blocks);
  for (const Range lost : readable.gaps(blocks)) {
    mapped.remove(lost);
    extents.remove(lost);
  }
  if (readable.empty() && shared.empty())
    size_bytes = committed_size_bytes = announced_size_bytes = 0;
}

bool File::holds(op::Access access, std::uint64_t offset, std::uint64_t length_bytes) const {
  return (access == op::Access::kWrite ? writable : readable)
      .covers(op::blocks_needed(offset, length_bytes, size_bytes));
}

bool File::can_share(op::Access access, std::uint64_t offset, std::uint64_t length_bytes) const {
  const Range blocks = blocks_of(offset, length_bytes);
  return (access == op::Access::kRead || !copy_on_write.overlaps(blocks)) &&
         op::can_share(access, {offset, offset + length_bytes}, size_bytes, extents.within(blocks));
}

void File::remap(const Extent& extent) {
  if (journal != nullptr) journal->add(kept::Mapped{inode, extent});
  extents.remove(extent.in_file());
  extents.add(extent);
  mapped.add(extent.in_file());
  uncommitted.add(extent.in_file());
  remapped.add(extent.in_file());
}

void File::add_from_pool(const Extent& extent) {
  remap(extent);
  pooled.add(extent.in_file());
  uncommitted_blocks += static_cast<std::int64_t>(extent.blocks);
}

void File::replace_from_pool(const Extent& extent) {
  const Range blocks = extent.in_file();
  for (const Extent& old : extents.within({blocks.begin, blocks.end + 1})) {
    if (old.in_file().end <= blocks.end) seams.insert(old.in_file().end);
  }
  copy_on_write.remove(blocks);
  has_copied = true;
  remap(extent);
  pooled.add(blocks);
}

void File::unmap(const Extent& extent) {
  INVARIANT(!pooled.overlaps(extent.in_file()));
  if (journal != nullptr) journal->add(kept::Unmapped{inode, extent.in_file()});
  copy_on_write.remove(extent.in_file());
  extents.remove(extent.in_file());
  uncommitted.add(extent.in_file());
  remapped.add(extent.in_file());
  uncommitted_blocks -= static_cast<std::int64_t>(extent.blocks);
  ++extents_dropped;
}

Range File::generous_range(Range asked, TimePoint now) const {
  if (now - last_used >= kRestingAfter) return Range::all();
  // A sharer would have to fetch the whole map again.
  if (!shared.empty()) return asked;
  if (used.empty()) return Range::all();
  if (asked.end <= used.begin) return {0, used.begin};
  if (asked.begin >= used.end) return Range::from(used.end);
  return asked;
}

void File::add_receipt(op::Receipt receipt, std::uint64_t offset) {
  receipt.offset = offset;
  receipts.push_back(receipt);
  if (journal != nullptr) journal->add(kept::Receipted{inode, receipt});
}

void File::note_change(std::uint64_t end, Loop& loop) {
  const bool is_news = !is_dirty() || end > size_bytes;
  if (journal != nullptr && is_news) journal->add(kept::Changed{inode, end});
  if (journal != nullptr) journal->publish();
  if (!is_dirty()) dirty_since = loop.now();
  size_bytes = std::max(size_bytes, end);
  modified = FileTime::from(loop.wall_time());
  ++changes;
}

void File::add_uncommitted_to_journal() const {
  for (const Range blocks : uncommitted.ranges()) {
    std::uint64_t holes = blocks.size();
    const std::vector<Extent> there = extents.within(blocks);
    for (const Extent& extent : there) holes -= extent.blocks;
    if (holes > 0) journal->add(kept::Unmapped{inode, blocks});
    for (const Extent& extent : there) journal->add(kept::Mapped{inode, extent});
  }
  for (const op::Receipt& receipt : receipts) journal->add(kept::Receipted{inode, receipt});
  if (is_dirty()) journal->add(kept::Changed{inode, size_bytes});
}

void File::note_commit() const {
  if (journal == nullptr) return;
  journal->add(kept::Committed{inode, committed_size_bytes});
  add_uncommitted_to_journal();
  journal->publish();
}

void File::recount() const {
  if (journal == nullptr) return;
  for (const auto& [set, access] :
       {std::pair(&readable, op::Access::kRead), std::pair(&writable, op::Access::kWrite),
        std::pair(&shared, op::Access::kShared)}) {
    for (const Range blocks : set->ranges()) {
      journal->add(kept::Granted{inode, access, blocks, committed_size_bytes, privileged});
    }
  }
  add_uncommitted_to_journal();
  for (const auto& [owner, holding] : locks.owners) {
    journal->add(kept::Locked{inode, holding.set.of(owner), holding.handle});
  }
}

msg::Uncommitted File::uncommitted_state() const {
  return {size_bytes > committed_size_bytes ? size_bytes : 0, uncommitted_blocks, modified};
}

}  // namespace covol
