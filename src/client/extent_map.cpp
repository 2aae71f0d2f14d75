#include "client/extent_map.h"

#include "base/invariant.h"

namespace covol {

void ExtentMap::add(Extent extent) {
  auto next = extents_.upper_bound(extent.file_block);
  if (next != extents_.end()) {
    INVARIANT(next->second.file_block >= extent.in_file().end);
    if (extent.continues_with(next->second)) {
      extent.blocks += next->second.blocks;
      next = extents_.erase(next);
    }
  }
  if (next != extents_.begin()) {
    if (const Extent before = std::prev(next)->second; before.continues_with(extent)) {
      extent = {before.file_block, before.disk_block, before.blocks + extent.blocks,
                extent.reserved};
      extents_.erase(std::prev(next));
    }
  }
  extents_.emplace_hint(next, extent.in_file().end, extent);
}

void ExtentMap::remove(Range blocks) {
  auto it = extents_.upper_bound(blocks.begin);
  while (it != extents_.end() && it->second.in_file().overlaps(blocks)) {
    const Extent cut = it->second;
    it = extents_.erase(it);
    for (const Range side : {Range{0, blocks.begin}, Range::from(blocks.end)}) {
      if (!cut.in_file().overlaps(side)) continue;
      const Extent kept = cut.clipped_to(side);
      extents_.emplace_hint(it, kept.in_file().end, kept);
    }
  }
}

std::vector<Extent> ExtentMap::within(Range window, std::size_t limit) const {
  std::vector<Extent> found;
  for (auto it = extents_.upper_bound(window.begin);
       it != extents_.end() && it->second.in_file().overlaps(window) && found.size() < limit;
       ++it) {
    found.push_back(it->second.clipped_to(window));
  }
  return found;
}

std::vector<Extent> ExtentMap::written(Range window) const {
  std::vector<Extent> found = within(window);
  std::erase_if(found, [](const Extent& extent) { return extent.reserved; });
  return found;
}

}  // namespace covol
