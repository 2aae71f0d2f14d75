// One lock per file, held while its grants change hands or its blocks are freed. Commits do not
// take it, since the holder may be waiting for one.
#pragma once

#include <map>
#include <memory>

#include "runtime/sync.h"

namespace covol {

class InodeLocks {
 public:
  struct Lock {
    std::shared_ptr<Mutex> mutex;
    Mutex::Permit permit;
  };

  explicit InodeLocks(Loop& loop) : loop_(loop) {}

  Task<Lock> acquire(InodeId inode);

 private:
  Loop& loop_;
  std::map<InodeId, std::weak_ptr<Mutex>> locks_;  // Only those held or waited for.
};

}  // namespace covol
