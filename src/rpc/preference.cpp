#include "rpc/preference.h"

#include <algorithm>
#include <utility>

namespace covol::rpc {
namespace {

constexpr int kForgivenIntervals = 1;

}  // namespace

void Health::connect(TimePoint now, bool with_node) {
  up_ = true;
  with_node_ = trusted_ = with_node;
  steady_ = false;
  missed_ = 0;
  up_since_ = prompt_since_ = now;
  if (with_node) probation_ = kShortestProbation;
}

bool Health::answer(TimePoint now) {
  if (const int missed = std::exchange(missed_, 0); missed > 0) {
    // Streams that avoided it meanwhile must come back, even if a busy host is often late.
    if (steady_ || (!trusted_ && missed > kForgivenIntervals)) prompt_since_ = now;
    steady_ = false;
    return false;
  }
  if (steady_ || now - prompt_since_ < probation_) return false;
  steady_ = trusted_ = true;
  return true;
}

void Health::lose(TimePoint now) {
  up_ = false;
  const bool relapsed = !with_node_ && now - up_since_ < probation_ + kLongestProbation;
  probation_ = relapsed ? std::min(2 * probation_, kLongestProbation) : kShortestProbation;
}

Health::Grade Health::lasting_grade() const {
  if (!up_) return Grade::kDown;
  return trusted_ ? Grade::kTrusted : Grade::kOnProbation;
}

std::vector<std::size_t> rank(std::span<const Standing> standings, std::size_t turn) {
  std::vector<std::size_t> order;
  for (std::size_t index = 0; index < standings.size(); ++index) {
    if (standings[index].grade != Health::Grade::kDown) order.push_back(index);
  }
  if (order.empty()) return order;
  std::ranges::sort(order, {}, [&](std::size_t at) { return std::pair(standings[at], at); });
  const std::ptrdiff_t equals = std::ranges::count(standings, standings[order.front()]);
  const auto first = order.begin();
  std::rotate(first, first + static_cast<std::ptrdiff_t>(turn) % equals, first + equals);
  return order;
}

}  // namespace covol::rpc
