// The time for which a node knows that it still has a right: to use the volume as an incarnation,
// or to coordinate it. Whoever takes the right away first records that on the LUN, and then waits
// for the lease to run out.
#pragma once

#include <functional>

#include "membership/heartbeat.h"

namespace covol {

inline constexpr Duration kLeaseTime = std::chrono::seconds(2);
// How long somebody else must wait for a lease to end, as clocks run at different rates.
inline constexpr Duration kLeaseWait = kLeaseTime + kLeaseTime / 10;

class Lease final : public WriteGuard {
 public:
  enum class Verdict : std::uint8_t { kHeld, kUnknown, kLost };
  using Judge = std::function<Verdict(const Sighting&)>;

  // `loss` is the message with which calls fail once the judge has said kLost.
  Lease(Heartbeat& heartbeat, Judge judge, std::string loss)
      : heartbeat_(heartbeat), judge_(std::move(judge)), loss_(std::move(loss)) {}

  // The latest sighting shows the right, is recent, and was made since the Lun last registered.
  [[nodiscard]] bool is_open() const override;
  Task<Status> wait_until_open() override;

  // Gives the right up, for good. Waiters fail with kFenced and this message.
  void end(std::string reason);
  // Fails with kFenced once the lease has ended. Heartbeat::changed() announces that.
  [[nodiscard]] const Status& standing() const;
  Task<> wait_until_ended();

 private:
  Heartbeat& heartbeat_;
  Judge judge_;
  std::string loss_;
  // What the judge said of the beat numbered `judged_beat_`.
  mutable std::uint64_t judged_beat_ = 0;
  mutable bool held_ = false;
  mutable Status standing_;
};

}  // namespace covol
