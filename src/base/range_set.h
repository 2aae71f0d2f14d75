// Half-open ranges of block numbers, and sets of them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <tuple>
#include <vector>

namespace covol {

struct Range {
  // As `end`: every block from `begin` on. It fits SQLite's signed integers.
  static constexpr std::uint64_t kNoEnd = std::numeric_limits<std::int64_t>::max();

  std::uint64_t begin = 0;
  std::uint64_t end = 0;

  static constexpr Range all() { return {0, kNoEnd}; }
  static constexpr Range from(std::uint64_t first) { return {first, kNoEnd}; }

  [[nodiscard]] constexpr bool empty() const { return end <= begin; }
  [[nodiscard]] constexpr std::uint64_t size() const { return empty() ? 0 : end - begin; }
  [[nodiscard]] constexpr Range clipped_to(Range other) const {
    return {std::max(begin, other.begin), std::min(end, other.end)};
  }
  [[nodiscard]] constexpr bool overlaps(Range other) const { return !clipped_to(other).empty(); }

  bool operator==(const Range&) const = default;
  static auto fields(auto& self) { return std::tie(self.begin, self.end); }
};

// Ranges that touch are merged.
class RangeSet {
 public:
  void add(Range range);
  void remove(Range range);
  void clear() { *this = {}; }

  [[nodiscard]] bool empty() const { return pages_.empty(); }
  // How many blocks the set holds.
  [[nodiscard]] std::uint64_t total() const { return total_; }
  [[nodiscard]] bool covers(Range range) const;
  [[nodiscard]] bool overlaps(Range range) const;
  // The member that holds `block`, or else the first one after it.
  [[nodiscard]] std::optional<Range> at_or_after(std::uint64_t block) const;
  // The widest range around `block` that the set does not touch; empty if the set holds `block`.
  [[nodiscard]] Range gap_around(std::uint64_t block) const;
  // The parts of `window` that are in the set, and those that are not, in order.
  [[nodiscard]] std::vector<Range> ranges(Range window = Range::all()) const;
  [[nodiscard]] std::vector<Range> gaps(Range window) const;

 private:
  struct Page {
    std::uint64_t end = 0;  // Of its last member.
    std::vector<Range> members;
  };
  struct Position {
    std::size_t page = 0;
    std::size_t index = 0;
  };

  // If there is none, its page is past the last.
  [[nodiscard]] Position first_ending_after(std::uint64_t block) const;
  void insert(Position at, Range member);
  // Both return where the next member then is.
  Position erase(Position at);
  Position replace(Position at, Range member);
  // Those that end by `end`, in one step: one by one would take quadratic time.
  void erase_pages_after(std::size_t page, std::uint64_t end);
  [[nodiscard]] bool holds(Position at) const { return at.page < pages_.size(); }
  [[nodiscard]] Range member_at(Position at) const { return pages_[at.page].members[at.index]; }
  [[nodiscard]] Position after(Position at) const;

  // In order, and none is empty. A tree's nodes would cost a cache miss each.
  std::vector<Page> pages_;
  std::uint64_t total_ = 0;
};

}  // namespace covol
