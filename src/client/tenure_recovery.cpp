// A tenure that goes on from an earlier process. That one may have died at any instant, so this one
// first gets back to a state with nothing under way, and only then lets its users in.
#include "client/tenure.h"

namespace covol {
namespace {

constexpr Duration kSettlingInterval = std::chrono::milliseconds(5);

}  // namespace

void Tenure::inherit(Legacy& legacy) {
  inherited_ = in_doubt_ = true;
  link_.inherit(legacy.incarnation, legacy.leadership);
  for (const auto& [inode, file] : legacy.files) locks_.inherit(*file);
  files_.inherit(std::move(legacy.files));
  disk_.inherit(std::move(legacy.writes));
}

void Tenure::recount() const {
  if (!link_.lease().standing().ok()) return;
  link_.recount();
  for (const auto& [inode, file] : files_.all()) file->recount();
  disk_.recount();
}

Task<> Tenure::recover() {
  Lease& lease = link_.lease();
  // No write of the predecessor may land once a grant has gone, or a block has been written again.
  while (lease.standing().ok() && !(lease.is_open() && route_.is_settled())) {
    co_await ended_.wait_for(kSettlingInterval);
  }
  in_doubt_ = !route_.is_settled();
  Status status = co_await disk_.flush_inherited();
  settled_.set();
  // A commit that was under way may have been made, which is harmless: it says what is where.
  if (status.ok()) status = co_await files_.commit_all();
  // Only now is all that the coordinator lists in the pool unused.
  if (status.ok()) status = co_await allocator_.dissolve_inherited();
  if (!status.ok()) lease.end(status.error().message);
}

Task<> Tenure::flush_for_restart(Duration patience) {
  const TimePoint deadline = loop_.now() + patience;
  // A new coordinator serves nobody until it has heard from this node.
  while (!(link_.attached() && link_.lease().is_open()) && loop_.now() < deadline &&
         !ended_.is_set()) {
    co_await ended_.wait_for(kSettlingInterval);
  }
  if (!is_ready() || ended_.is_set()) co_return;
  // I/O goes on meanwhile, whereas it would wait for the successor to do this.
  const Future<Status> committed(loop_);
  gate_.spawn(deliver(files_.commit_all(), committed));
  co_await committed.get_within(deadline - loop_.now());
  if (ended_.is_set()) co_return;
  const Future<Status> flushed(loop_);
  gate_.spawn(deliver(disk_.flush(), flushed));
  co_await flushed.get_within(deadline - loop_.now());
}

}  // namespace covol
