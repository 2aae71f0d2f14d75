// Whether a session answers. Time is counted in the watcher's ticks, not read from a clock, so that
// a stall of this process is not taken for the target's. No I/O happens here.
#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>

#include "base/types.h"

namespace covol {

class Vitals {
 public:
  static constexpr Duration kTick = std::chrono::milliseconds(250);

  // Returns the command's number.
  std::uint64_t command_sent() {
    ++in_flight_;
    return sent_++;
  }
  void command_ended(std::uint64_t number) {
    --in_flight_;
    if (number < sent_at_reset_) --older_than_reset_;
    worked_ = true;
    ping_answered();
  }
  void ping_answered() {
    heard_ = true;
    pinged_ = false;
  }

  // The LUN was reset, which may have ended the commands in flight without a status.
  void note_reset() {
    sent_at_reset_ = sent_;
    if (std::exchange(older_than_reset_, in_flight_) == 0) unanswered_for_ = Duration::zero();
  }

  // True if a ping is to be sent now.
  bool tick() {
    const bool worked = std::exchange(worked_, false);
    heard_lately_ = std::exchange(heard_, false);
    stalled_for_ = worked || in_flight_ == 0 ? Duration::zero() : stalled_for_ + kTick;
    if (heard_lately_) unanswered_for_ += kTick;
    const bool missed = pinged_ && !heard_lately_;
    silent_for_ = missed ? silent_for_ + kTick : Duration::zero();
    prompt_for_ = missed ? Duration::zero() : prompt_for_ + kTick;
    // A LUN RESET may swallow a ping, so one is repeated, but they must not pile up.
    if (worked || (pinged_ && silent_for_ != kRepeatPingAfter)) return false;
    pinged_ = true;
    return true;
  }

  [[nodiscard]] std::size_t in_flight() const { return in_flight_; }
  // How long a ping has gone unanswered, with no other answer either.
  [[nodiscard]] Duration silent_for() const { return silent_for_; }
  // How long every ping has been answered within a tick.
  [[nodiscard]] Duration prompt_for() const { return prompt_for_; }
  [[nodiscard]] bool stalled() const { return stalled_for_ >= kProof; }
  // How long commands from before a reset have gone unanswered, while others were answered.
  [[nodiscard]] Duration abandoned_for() const {
    return older_than_reset_ > 0 ? unanswered_for_ : Duration::zero();
  }
  // It has been answering, and its commands are not stuck in the array's storage.
  [[nodiscard]] bool thriving() const {
    return heard_lately_ && prompt_for_ >= kProof && !stalled();
  }

 private:
  static constexpr Duration kRepeatPingAfter = 3 * kTick;
  static constexpr Duration kProof = 4 * kTick;

  std::size_t in_flight_ = 0;
  std::uint64_t sent_ = 0;
  std::uint64_t sent_at_reset_ = 0;
  std::size_t older_than_reset_ = 0;
  Duration unanswered_for_{};
  bool worked_ = false;  // Since the last tick, like `heard_`.
  bool heard_ = false;
  bool heard_lately_ = false;
  bool pinged_ = false;  // And nothing heard since.
  Duration silent_for_{};
  Duration prompt_for_{};
  Duration stalled_for_{};
};

// How long a path that has returned must answer promptly before it is used again.
class Probation {
 public:
  // For a session that ended after it had been in use for `served`.
  void count_failure(Duration served) { failures_ = served >= kForgivenAfter ? 1 : failures_ + 1; }

  [[nodiscard]] bool keeps_failing() const { return failures_ > 1; }
  [[nodiscard]] Duration length() const {
    return std::min(kShortest * (1 << std::clamp(failures_ - 1, 0, kMostDoublings)), kLongest);
  }

 private:
  static constexpr Duration kShortest = std::chrono::seconds(2);
  static constexpr Duration kLongest = std::chrono::seconds(60);
  static constexpr Duration kForgivenAfter = std::chrono::seconds(60);
  static constexpr int kMostDoublings = 5;

  int failures_ = 0;
};

}  // namespace covol
