#include "runtime/polling.h"

#include <algorithm>

namespace covol {
namespace {

constexpr int kMostCredit = 8;
constexpr int kCostOfMiss = 2;
// Work that follows sooner was already waiting, and says nothing about the next wait.
constexpr Duration kShortestWait = std::chrono::microseconds(5);
// A few volumes' heartbeats do not make this many waits without a long one.
constexpr int kWaitsOfBusyLoop = 64;
constexpr Duration kLongWait = std::chrono::milliseconds(5);
// So yields that go wrong take about this small a share of the time.
constexpr int kRestPerYield = 20;
constexpr Duration kLongestRest = std::chrono::seconds(1);

}  // namespace

void Polling::note_work(TimePoint began, TimePoint ended) {
  const Duration waited = began - idle_since_;
  idle_since_ = ended;
  if (waited < kShortestWait) return;
  waits_ = waited >= kLongWait ? 0 : std::min(waits_ + 1, kWaitsOfBusyLoop);
  credit_ = std::clamp(credit_ + (waited <= limit_ ? 1 : -kCostOfMiss), 0, kMostCredit);
}

void Polling::note_yield(TimePoint began, TimePoint ended) {
  if (ended - began <= limit_) return;
  resting_until_ = ended + std::min(kRestPerYield * (ended - began), kLongestRest);
}

bool Polling::is_due(TimePoint now) const {
  return waits_ == kWaitsOfBusyLoop && credit_ > kCostOfMiss && now - idle_since_ < limit_ &&
         now >= resting_until_;
}

}  // namespace covol
