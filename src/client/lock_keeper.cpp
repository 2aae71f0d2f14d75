#include "client/lock_keeper.h"

#include <algorithm>

namespace covol {
namespace {

// How often a call that waits sees whether it has been abandoned.
constexpr Duration kWaitInterval = std::chrono::seconds(1);

FileLocks::Holding holding_of(const File& file, LockOwner owner) {
  const auto found = file.locks.owners.find(owner);
  return found == file.locks.owners.end() ? FileLocks::Holding{} : found->second;
}

std::size_t ranges_in(const LockSet& set) {
  return std::max(set.locked.ranges().size(), set.exclusive.ranges().size());
}

}  // namespace

void LockKeeper::inherit(const File& file) {
  for (const auto& [owner, holding] : file.locks.owners) ranges_ += ranges_in(holding.set);
}

Task<Result<LockOutcome>> LockKeeper::lock(File& file, HandleId handle,
                                           const LockRequest& request) {
  const FileLock& wanted = request.lock;
  // As in Linux, where two holders of flock() that both convert would otherwise wait for ever.
  if (wanted.owner.family == LockFamily::kWholeFile && wanted.type == LockType::kExclusive &&
      holding_of(file, wanted.owner).set.exclusive.empty()) {
    unlock(file, wanted.owner, Range::all());
  }
  for (;;) {
    const std::uint64_t retries = file.locks.retries;
    const Result<std::optional<LockOutcome>> tried = co_await attempt(file, handle, request);
    if (!tried.ok()) co_return tried.error();
    const std::optional<LockOutcome> outcome = *tried;
    if (!outcome) continue;
    if (*outcome != LockOutcome::kBusy || !request.waits) co_return *outcome;
    while (retries == file.locks.retries && link_.lease().standing().ok()) {
      if (request.abandoned()) co_return LockOutcome::kBusy;
      co_await file.locks.freed.wait_for(kWaitInterval);
    }
  }
}

Task<Result<std::optional<LockOutcome>>> LockKeeper::attempt(File& file, HandleId handle,
                                                             const LockRequest& request) {
  const FileLock& wanted = request.lock;
  const Mutex::Permit turn = co_await file.locks.turn.acquire();
  if (!link_.lease().standing().ok()) co_return link_.lease().standing().error();
  if (request.abandoned()) co_return std::optional(LockOutcome::kBusy);

  // What is asked for only adds. A conversion to a shared lock is completed afterwards.
  const LockSet before = holding_of(file, wanted.owner).set;
  LockSet asked = before;
  asked.process = wanted.process;
  asked.locked.add(wanted.bytes);
  if (wanted.type == LockType::kExclusive) asked.exclusive.add(wanted.bytes);
  LockSet after = asked;
  if (wanted.type == LockType::kShared) after.exclusive.remove(wanted.bytes);
  if (!has_room(before, after)) co_return std::optional(LockOutcome::kTooMany);

  file.locks.asking = wanted.owner;
  op::Lock question{file.inode, asked.of(wanted.owner), request.waits};
  const Result<bool> granted = co_await link_.call(std::move(question));
  const bool overtaken = !std::exchange(file.locks.asking, std::nullopt);
  if (!granted.ok()) co_return granted.error();
  if (!link_.lease().standing().ok()) co_return link_.lease().standing().error();

  // Without the lease, this node may have been evicted since, and the lock be another's by now.
  const bool outdated = overtaken || !link_.lease().is_open();
  const bool keeps = *granted && !outdated && !request.abandoned();
  const bool converts = after.exclusive.total() != asked.exclusive.total();
  if (keeps) store(file, wanted.owner, {std::move(after), handle});
  if (*granted && (!keeps || converts)) report(file, wanted.owner);
  if (outdated) co_return std::optional<LockOutcome>();
  co_return std::optional(keeps ? LockOutcome::kDone : LockOutcome::kBusy);
}

LockOutcome LockKeeper::unlock(File& file, LockOwner owner, Range bytes) {
  FileLocks::Holding holding = holding_of(file, owner);
  if (!holding.set.locked.overlaps(bytes) || !link_.lease().standing().ok())
    return LockOutcome::kDone;
  const LockSet before = holding.set;
  holding.set.locked.remove(bytes);
  holding.set.exclusive.remove(bytes);
  if (!has_room(before, holding.set)) return LockOutcome::kTooMany;
  store(file, owner, std::move(holding));
  if (file.locks.asking == owner) file.locks.asking.reset();
  report(file, owner);
  return LockOutcome::kDone;
}

void LockKeeper::release(File& file, HandleId handle) {
  std::vector<LockOwner> owners;
  for (const auto& [owner, holding] : file.locks.owners) {
    if (holding.handle == handle) owners.push_back(owner);
  }
  for (const LockOwner owner : owners) unlock(file, owner, Range::all());
}

bool LockKeeper::is_locked_through(const File& file, HandleId handle) {
  return std::ranges::any_of(file.locks.owners,
                             [handle](const auto& entry) { return entry.second.handle == handle; });
}

void LockKeeper::retry(File& file) {
  ++file.locks.retries;
  file.locks.freed.notify_all();
}

bool LockKeeper::has_room(const LockSet& before, const LockSet& after) const {
  const std::size_t had = ranges_in(before);
  const std::size_t wanted = ranges_in(after);
  return wanted <= had ||
         (wanted <= kMaxLockRangesPerOwner && ranges_ + wanted - had <= kMaxLockRangesPerNode);
}

void LockKeeper::store(File& file, LockOwner owner, FileLocks::Holding holding) {
  ranges_ = ranges_ + ranges_in(holding.set) - ranges_in(holding_of(file, owner).set);
  if (file.journal != nullptr) {
    file.journal->note(kept::Locked{file.inode, holding.set.of(owner), holding.handle});
  }
  if (holding.set.locked.empty()) {
    file.locks.owners.erase(owner);
  } else {
    file.locks.owners[owner] = std::move(holding);
  }
}

void LockKeeper::report(File& file, LockOwner owner) {
  link_.report_unlock({file.inode, holding_of(file, owner).set.of(owner)});
}

}  // namespace covol
