// Which of a node's addresses to use, and when to trust one again. Decisions only: Line and
// Neighbour act on them.
#pragma once

#include <span>
#include <vector>

#include "base/types.h"

namespace covol::rpc {

inline constexpr Duration kPulseInterval = std::chrono::milliseconds(250);
// Silence is counted in the observer's own intervals, so that its own stall condemns nobody.
inline constexpr int kSilentIntervals = 5;
inline constexpr Duration kShortestProbation = std::chrono::seconds(5);
inline constexpr Duration kLongestProbation = std::chrono::seconds(60);

// What the pulses to one address have shown.
class Health {
 public:
  // From best to worst.
  enum class Grade : std::uint8_t { kTrusted, kOnProbation, kLate, kDown };

  // `with_node`: the node itself has only just been reached, so its absence says nothing against
  // this network.
  void connect(TimePoint now, bool with_node);
  // True when streams should move to it: a probation after it connected, or was late.
  bool answer(TimePoint now);
  // An interval has passed without the answer. True when it is time to give up.
  bool miss() { return ++missed_ >= kSilentIntervals; }
  void lose(TimePoint now);

  [[nodiscard]] Grade grade() const { return up_ && missed_ > 0 ? Grade::kLate : lasting_grade(); }
  // Overlooks a late answer.
  [[nodiscard]] Grade lasting_grade() const;
  [[nodiscard]] bool is_up() const { return up_; }

 private:
  bool up_ = false;
  bool with_node_ = false;
  bool trusted_ = false;
  bool steady_ = false;
  int missed_ = 0;
  TimePoint up_since_;
  TimePoint prompt_since_;
  Duration probation_ = kShortestProbation;
};

struct Standing {
  Health::Grade grade = Health::Grade::kDown;
  std::uint32_t tier = 0;

  auto operator<=>(const Standing&) const = default;
};

// The indexes of those that are up, best first. Successive turns start with successive equals.
std::vector<std::size_t> rank(std::span<const Standing> standings, std::size_t turn);

}  // namespace covol::rpc
