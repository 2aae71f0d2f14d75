#include "base/spelling.h"

#include <algorithm>
#include <numeric>
#include <vector>

namespace covol {
namespace {

// Insertions, deletions, replacements and swaps of neighbours.
std::size_t edits_between(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), std::size_t{0});
  std::vector<std::size_t> previous = row;
  for (std::size_t i = 1; i <= from.size(); ++i) {
    const std::vector<std::size_t> before_previous = previous;
    previous = row;
    row[0] = i;
    for (std::size_t j = 1; j <= to.size(); ++j) {
      const std::size_t replace = previous[j - 1] + (from[i - 1] == to[j - 1] ? 0 : 1);
      row[j] = std::min({previous[j] + 1, row[j - 1] + 1, replace});
      if (i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1]) {
        row[j] = std::min(row[j], before_previous[j - 2] + 1);
      }
    }
  }
  return row.back();
}

std::size_t distance(std::string_view typed, std::string_view name) {
  constexpr std::size_t kNearMiss = 2;
  constexpr std::size_t kShortestPart = 3;
  const bool part =
      std::min(typed.size(), name.size()) >= kShortestPart &&
      (name.find(typed) != std::string_view::npos || typed.find(name) != std::string_view::npos);
  const std::size_t edits = edits_between(typed, name);
  return part ? std::min(edits, kNearMiss) : edits;
}

}  // namespace

std::string to_lower(std::string_view text) {
  std::string lower(text);
  for (char& character : lower) {
    if (character >= 'A' && character <= 'Z') character = static_cast<char>(character - 'A' + 'a');
  }
  return lower;
}

std::string nearest_name(std::string_view typed, std::span<const std::string> names) {
  const std::string lower = to_lower(typed);
  const auto nearest = std::ranges::min_element(
      names, {}, [&](const std::string& name) { return distance(lower, to_lower(name)); });
  return nearest == names.end() ? std::string() : *nearest;
}

}  // namespace covol
