#include "coordinator/inode_locks.h"

namespace covol {

Task<InodeLocks::Lock> InodeLocks::acquire(InodeId inode) {
  Lock lock{locks_[inode].lock(), nullptr};
  if (!lock.mutex) {
    lock.mutex.reset(new Mutex(loop_), [this, inode](const Mutex* unused) {
      locks_.erase(inode);
      delete unused;
    });
    locks_[inode] = lock.mutex;
  }
  lock.permit = co_await lock.mutex->acquire();
  co_return lock;
}

}  // namespace covol
