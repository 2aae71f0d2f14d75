#include "membership/lease.h"

namespace covol {

const Status& Lease::standing() const {
  if (!standing_.ok()) return standing_;
  const Sighting* sighting = heartbeat_.latest();
  if (!heartbeat_.health().ok()) {
    standing_ = Error{Errc::kFenced, heartbeat_.health().error().message};
  } else if (sighting != nullptr && sighting->beat != judged_beat_) {
    judged_beat_ = sighting->beat;
    const Verdict verdict = judge_(*sighting);
    held_ = verdict == Verdict::kHeld;
    if (verdict == Verdict::kLost) standing_ = Error{Errc::kFenced, loss_};
  }
  return standing_;
}

bool Lease::is_open() const {
  if (!standing().ok() || !held_) return false;
  const Sighting& sighting = *heartbeat_.latest();
  return sighting.generation == heartbeat_.lun().generation() &&
         heartbeat_.loop().now() < sighting.sent + kLeaseTime;
}

Task<Status> Lease::wait_until_open() {
  while (!is_open() && standing().ok()) co_await heartbeat_.changed().wait();
  co_return standing();
}

void Lease::end(std::string reason) {
  if (standing().ok()) standing_ = Error{Errc::kFenced, std::move(reason)};
  heartbeat_.changed().notify_all();
}

Task<> Lease::wait_until_ended() {
  while (standing().ok()) co_await heartbeat_.changed().wait();
}

}  // namespace covol
