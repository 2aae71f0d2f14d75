#include "base/range_set.h"

namespace covol {

RangeSet::Ends::const_iterator RangeSet::first_ending_after(std::uint64_t block) const {
  const auto next = ends_.upper_bound(block);
  if (next != ends_.begin() && std::prev(next)->second > block) return std::prev(next);
  return next;
}

void RangeSet::add(Range range) {
  if (range.empty()) return;
  auto it = range.begin == 0 ? ends_.cbegin() : first_ending_after(range.begin - 1);
  while (it != ends_.end() && it->first <= range.end) {
    range = {std::min(range.begin, it->first), std::max(range.end, it->second)};
    total_ -= it->second - it->first;
    it = ends_.erase(it);
  }
  ends_.emplace_hint(it, range.begin, range.end);
  total_ += range.size();
}

void RangeSet::remove(Range range) {
  if (range.empty()) return;
  auto it = first_ending_after(range.begin);
  while (it != ends_.end() && it->first < range.end) {
    const Range member{it->first, it->second};
    it = ends_.erase(it);
    total_ -= member.clipped_to(range).size();
    if (member.begin < range.begin) ends_.emplace_hint(it, member.begin, range.begin);
    if (member.end > range.end) ends_.emplace_hint(it, range.end, member.end);
  }
}

bool RangeSet::covers(Range range) const {
  if (range.empty()) return true;
  const auto member = at_or_after(range.begin);
  return member && member->begin <= range.begin && member->end >= range.end;
}

bool RangeSet::overlaps(Range range) const {
  const auto member = at_or_after(range.begin);
  return member && member->overlaps(range);
}

std::optional<Range> RangeSet::at_or_after(std::uint64_t block) const {
  const auto it = first_ending_after(block);
  if (it == ends_.end()) return std::nullopt;
  return Range{it->first, it->second};
}

Range RangeSet::gap_around(std::uint64_t block) const {
  const auto next = first_ending_after(block);
  if (next != ends_.end() && next->first <= block) return {block, block};
  return {next == ends_.begin() ? 0 : std::prev(next)->second,
          next == ends_.end() ? Range::kNoEnd : next->first};
}

std::vector<Range> RangeSet::ranges(Range window) const {
  std::vector<Range> found;
  if (window.empty()) return found;
  for (auto it = first_ending_after(window.begin); it != ends_.end() && it->first < window.end;
       ++it) {
    found.push_back(window.clipped_to({it->first, it->second}));
  }
  return found;
}

std::vector<Range> RangeSet::gaps(Range window) const {
  std::vector<Range> found;
  std::uint64_t next = window.begin;
  for (const Range member : ranges(window)) {
    if (member.begin > next) found.push_back({next, member.begin});
    next = member.end;
  }
  if (next < window.end) found.push_back({next, window.end});
  return found;
}

}  // namespace covol
