#include "coordinator/unmapper.h"

#include "base/log.h"
#include "catalog/space.h"

namespace covol {

Task<> Unmapper::run() {
  const Lease& lease = state_.term.lease();
  while (lease.standing().ok()) {
    if (has_work()) {
      const Status stepped = co_await step();
      if (!stepped.ok()) break;
    } else {
      co_await state_.term.heartbeat().changed().wait();
    }
  }
}

Task<Status> Unmapper::free_all() {
  ++hurried_;
  Status status;
  while (status.ok() && has_work()) status = co_await step();
  --hurried_;
  co_return status;
}

Task<Status> Unmapper::step() {
  const auto turn = co_await turn_.acquire();
  std::vector<Range> batch;
  const Catalog::Job list = [&batch, hurried = hurried_ > 0](Transaction& txn) {
    txn.unmaps = txn.unmaps && !hurried;
    batch = space::discarded(txn);
    return Status{};
  };
  Status status = co_await state_.run(list);
  if (!status.ok()) co_return status;
  for (const Range blocks : batch) {
    if (hurried_ > 0 || !state_.node.unmaps) break;
    const Status unmapped = co_await state_.term.unmap(blocks);
    if (!state_.term.lease().standing().ok()) co_return state_.term.lease().standing();
    if (!unmapped.ok() && !std::exchange(warned_, true)) {
      log::warning("{}: freed space stays mapped on the array: {}", state_.name,
                   unmapped.error().message);
    }
  }
  const Catalog::Job release = [&batch](Transaction& txn) {
    space::release_discarded(txn, batch);
    return Status{};
  };
  co_return co_await state_.run(release);
}

}  // namespace covol
