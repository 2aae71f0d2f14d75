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

void File::accept(const op::Grant& grant) {
  registered = true;
  // Without a grant, nobody would tell us of a truncation.
  if (grant.blocks.empty()) return;
  readable.add(grant.blocks);
  if (grant.access == op::Access::kWrite) writable.add(grant.blocks);
  size_bytes = std::max(size_bytes, grant.size_bytes);
  committed_size_bytes = std::max(committed_size_bytes, grant.size_bytes);
  followed = grant.followed;
  announced_size_bytes = std::max(announced_size_bytes, grant.size_bytes);
  // Where the map is known already, ours is the newer one.
  for (const Extent& extent : grant.extents) {
    for (const Range unknown : mapped.gaps(extent.in_file()))
      extents.add(extent.clipped_to(unknown));
  }
  mapped.add(grant.mapped);
}

void File::give_up(Range blocks, bool keep_reading) {
  INVARIANT(!uncommitted.overlaps(blocks));
  writable.remove(blocks);
  if (blocks.end > size_bytes / kBlockBytes) tail_is_clean = false;
  if (blocks.overlaps(used)) used = {};
  if (keep_reading) return;
  readable.remove(blocks);
  mapped.remove(blocks);
  extents.remove(blocks);
  if (readable.empty()) size_bytes = committed_size_bytes = announced_size_bytes = 0;
}

Range File::generous_range(Range asked, TimePoint now) const {
  if (used.empty() || now - last_used >= kRestingAfter) return Range::all();
  if (asked.end <= used.begin) return {0, used.begin};
  if (asked.begin >= used.end) return Range::from(used.end);
  return asked;
}

void File::note_change(std::uint64_t end, Loop& loop) {
  if (!is_dirty()) dirty_since = loop.now();
  size_bytes = std::max(size_bytes, end);
  modified = FileTime::from(loop.wall_time());
  ++changes;
}

msg::Uncommitted File::uncommitted_state() const {
  return {size_bytes > committed_size_bytes ? size_bytes : 0, uncommitted.total(), modified};
}

}  // namespace covol
