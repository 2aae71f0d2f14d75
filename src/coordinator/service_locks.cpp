// Advisory locks. A lock may have ended, by a close on its node, before the coordinator hears of
// it. So before one is reported, its node is asked to catch up.
#include "coordinator/service.h"

namespace covol {

Task<std::optional<HeldLock>> Service::find_conflict(Call& call, InodeId inode, OwnedLocks wanted) {
  const LockTable& locks = state_.file_locks;
  const std::optional<HeldLock> found = locks.conflict(inode, call.node(), wanted);
  if (!found || found->node == call.node()) co_return found;
  Task<> asking = state_.members.request_briefly(locks.nodes(inode, call.node()), msg::CatchUp{});
  co_await asking;
  co_return locks.conflict(inode, call.node(), wanted);
}

Task<msg::Reply> Service::handle(Call& call, const op::Lock& lock) {
  LockTable& locks = state_.file_locks;
  if (lock.wanted.locked.size() + lock.wanted.exclusive.size() > 4 * kMaxLockRangesPerOwner) {
    co_return failure({Errc::kProtocol, "a node asked for too many locks"});
  }
  if (!lock.waits) co_await find_conflict(call, lock.inode, lock.wanted);
  if (!call.is_current()) co_return msg::Reply{};
  const bool free = !locks.conflict(lock.inode, call.node(), lock.wanted);
  if (free) locks.take(lock.inode, call.node(), lock.wanted);
  if (!free && lock.waits) locks.await_change(lock.inode, call.node());
  co_return msg::Reply{.response = encode(free)};
}

Task<msg::Reply> Service::handle(Call& call, const op::FindConflict& find) {
  OwnedLocks wanted{.owner = find.lock.owner, .locked = {find.lock.bytes}};
  if (find.lock.type == LockType::kExclusive) wanted.exclusive = wanted.locked;
  const std::optional<HeldLock> found = co_await find_conflict(call, find.inode, std::move(wanted));
  co_return msg::Reply{.response = encode(found)};
}

Task<msg::Reply> Service::handle(Call& call, const op::GetHolders& get) {
  const LockTable& locks = state_.file_locks;
  Task<> asking =
      state_.members.request_briefly(locks.nodes(get.inode, call.node()), msg::CatchUp{});
  co_await asking;
  const FileHolders holders{state_.grants.describe(get.inode),
                            locks.list(get.inode, FileHolders::kMaxLocks)};
  co_return msg::Reply{.response = encode(holders)};
}

}  // namespace covol
