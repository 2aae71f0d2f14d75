#include "client/tenures.h"

#include "base/log.h"

namespace covol {
namespace {

constexpr Duration kEvictionsCountFor = std::chrono::minutes(10);

}  // namespace

Tenures::Use::Use(Tenures& tenures, std::shared_ptr<Tenure> tenure)
    : tenures_(&tenures), tenure_(std::move(tenure)) {
  ++tenures_->users_;
}

Tenures::Use::~Use() {
  if (tenure_ && --tenures_->users_ == 0) tenures_->changed_.notify_all();
}

Task<> Tenures::run(Heartbeat& heartbeat, const Journal& journal, MakeTenure make) {
  while (current_ || (!closed_ && heartbeat.health().ok())) {
    if (!current_) current_ = make();
    const std::shared_ptr<Tenure> tenure = current_;
    changed_.notify_all();
    co_await tenure->run();
    while (users_ > 0) co_await changed_.wait();
    // A last user may have started a refill.
    co_await tenure->drain();
    current_.reset();
    if (journal.is_sealed()) break;

    // None of its writes is in doubt, as a write ends only once it is settled or the Lun stops.
    // A predecessor's may be, and then the incarnation has to be evicted.
    const Incarnation incarnation = tenure->link().incarnation();
    if (incarnation != Incarnation{} && tenure->has_settled_inheritance())
      heartbeat.set_retired(incarnation);
    heartbeat.set_incarnation({});
    heartbeat.set_restarting(false);
    heartbeat.hurry();
    if (!closed_) {
      ending_before_last_ = std::exchange(last_ending_, heartbeat.loop().now());
      log::warning("{}: {}; files that were open for writing now give errors", name_,
                   tenure->link().lease().standing().error().message);
    }
  }
  close();
}

bool Tenures::keeps_being_evicted() const {
  return ending_before_last_ && changed_.loop().now() - *ending_before_last_ < kEvictionsCountFor;
}

void Tenures::close() {
  closed_ = true;
  changed_.notify_all();
}

Task<Result<Tenures::Use>> Tenures::enter() {
  while (!closed_) {
    if (!current_ || !current_->link().lease().standing().ok()) {
      co_await changed_.wait();
    } else if (current_->is_ready()) {
      break;
    } else {
      const std::shared_ptr<Tenure> recovering = current_;
      std::ignore = co_await recovering->await_readiness();
    }
  }
  if (closed_) co_return Error{Errc::kStopped, "the volume has stopped on this node"};
  co_return Use(*this, current_);
}

}  // namespace covol
