#include "protocol/locks.h"

#include <algorithm>

namespace covol {

LockSet LockSet::from(const OwnedLocks& owned) {
  LockSet set{.process = owned.process};
  for (const Range bytes : owned.locked) set.locked.add(bytes);
  for (const Range bytes : owned.exclusive) {
    set.locked.add(bytes);
    set.exclusive.add(bytes);
  }
  return set;
}

OwnedLocks LockSet::of(LockOwner owner) const {
  return {owner, process, locked.ranges(), exclusive.ranges()};
}

std::vector<FileLock> LockSet::list(LockOwner owner) const {
  std::vector<FileLock> locks;
  for (const Range run : locked.ranges()) {
    for (const Range bytes : exclusive.ranges(run)) {
      locks.push_back({owner, LockType::kExclusive, bytes, process});
    }
    for (const Range bytes : exclusive.gaps(run)) {
      locks.push_back({owner, LockType::kShared, bytes, process});
    }
  }
  std::ranges::sort(locks, {}, [](const FileLock& lock) { return lock.bytes.begin; });
  return locks;
}

}  // namespace covol
