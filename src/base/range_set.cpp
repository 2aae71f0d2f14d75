#include "base/range_set.h"

namespace covol {
namespace {

constexpr std::size_t kMaxMembersPerPage = 63;

}  // namespace

RangeSet::Position RangeSet::first_ending_after(std::uint64_t block) const {
  const auto ends_before = [block](const auto& it) { return it.end <= block; };
  const auto page = std::ranges::partition_point(pages_, ends_before);
  if (page == pages_.end()) return {pages_.size(), 0};
  const auto member = std::ranges::partition_point(page->members, ends_before);
  return {static_cast<std::size_t>(page - pages_.begin()),
          static_cast<std::size_t>(member - page->members.begin())};
}

RangeSet::Position RangeSet::after(Position at) const {
  if (at.index + 1 < pages_[at.page].members.size()) return {at.page, at.index + 1};
  return {at.page + 1, 0};
}

void RangeSet::insert(Position at, Range member) {
  total_ += member.size();
  if (pages_.empty()) pages_.emplace_back();
  if (!holds(at)) at = {pages_.size() - 1, pages_.back().members.size()};
  Page& page = pages_[at.page];
  page.members.insert(page.members.begin() + at.index, member);
  page.end = page.members.back().end;
  if (page.members.size() <= kMaxMembersPerPage) return;
  const auto middle = page.members.begin() + std::ssize(page.members) / 2;
  Page upper{page.end, {middle, page.members.end()}};
  page.members.erase(middle, page.members.end());
  page.end = page.members.back().end;
  pages_.insert(pages_.begin() + at.page + 1, std::move(upper));
}

RangeSet::Position RangeSet::erase(Position at) {
  total_ -= member_at(at).size();
  Page& page = pages_[at.page];
  page.members.erase(page.members.begin() + at.index);
  if (page.members.empty()) {
    pages_.erase(pages_.begin() + at.page);
    return {at.page, 0};
  }
  page.end = page.members.back().end;
  return at.index < page.members.size() ? at : Position{at.page + 1, 0};
}

RangeSet::Position RangeSet::replace(Position at, Range member) {
  total_ = total_ - member_at(at).size() + member.size();
  Page& page = pages_[at.page];
  page.members[at.index] = member;
  page.end = page.members.back().end;
  return after(at);
}

void RangeSet::erase_pages_after(std::size_t page, std::uint64_t end) {
  if (page + 1 >= pages_.size() || pages_[page + 1].end > end) return;
  const auto first = pages_.begin() + page + 1;
  auto last = first;
  for (; last != pages_.end() && last->end <= end; ++last) {
    for (const Range member : last->members) total_ -= member.size();
  }
  pages_.erase(first, last);
}

void RangeSet::add(Range range) {
  if (range.empty()) return;
  const Position first = first_ending_after(std::max<std::uint64_t>(range.begin, 1) - 1);
  if (!holds(first) || member_at(first).begin > range.end) return insert(first, range);
  range = {std::min(range.begin, member_at(first).begin),
           std::max(range.end, member_at(first).end)};
  erase_pages_after(first.page, range.end);
  for (Position at = after(first); holds(at) && member_at(at).begin <= range.end; at = erase(at)) {
    range.end = std::max(range.end, member_at(at).end);
  }
  replace(first, range);
}

void RangeSet::remove(Range range) {
  if (range.empty()) return;
  Position at = first_ending_after(range.begin);
  erase_pages_after(at.page, range.end);
  while (holds(at) && member_at(at).begin < range.end) {
    const Range head{member_at(at).begin, range.begin};
    const Range tail{range.end, member_at(at).end};
    if (!head.empty() && !tail.empty()) return insert(replace(at, head), tail);
    at = head.empty() && tail.empty() ? erase(at) : replace(at, head.empty() ? tail : head);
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
  const Position at = first_ending_after(block);
  if (!holds(at)) return std::nullopt;
  return member_at(at);
}

Range RangeSet::gap_around(std::uint64_t block) const {
  const Position next = first_ending_after(block);
  Range gap = Range::all();
  if (holds(next)) gap.end = member_at(next).begin;
  if (holds(next) && gap.end <= block) return {block, block};
  if (next.page > 0) gap.begin = pages_[next.page - 1].end;
  if (next.index > 0) gap.begin = member_at({next.page, next.index - 1}).end;
  return gap;
}

std::vector<Range> RangeSet::ranges(Range window) const {
  std::vector<Range> found;
  if (window.empty()) return found;
  for (Position at = first_ending_after(window.begin);
       holds(at) && member_at(at).begin < window.end; at = after(at)) {
    found.push_back(window.clipped_to(member_at(at)));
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
