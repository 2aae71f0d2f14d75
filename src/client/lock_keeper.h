// One incarnation's advisory locks. The coordinator decides, and this node keeps a copy, with which
// it reclaims them. The copy gains a lock after the coordinator has granted it, and loses one
// before the coordinator hears of it, so it never claims what another node may have.
#pragma once

#include "client/file.h"
#include "client/link.h"

namespace covol {

class LockKeeper {
 public:
  explicit LockKeeper(Link& link) : link_(link) {}

  // Counts the locks that an earlier process has left on the file.
  void inherit(const File& file);

  // As in Client. Once the incarnation has ended, a file's locks stay as they were then.
  Task<Result<LockOutcome>> lock(File& file, HandleId handle, const LockRequest& request);
  LockOutcome unlock(File& file, LockOwner owner, Range bytes);
  void release(File& file, HandleId handle);

  [[nodiscard]] static bool is_locked_through(const File& file, HandleId handle);
  // Makes those who wait ask again.
  static void retry(File& file);

 private:
  // Nothing if it has to be tried again at once.
  Task<Result<std::optional<LockOutcome>>> attempt(File& file, HandleId handle,
                                                   const LockRequest& request);
  [[nodiscard]] bool has_room(const LockSet& before, const LockSet& after) const;
  void store(File& file, LockOwner owner, FileLocks::Holding holding);
  // Tells the coordinator that the owner holds no more than it does here.
  void report(File& file, LockOwner owner);

  Link& link_;
  std::size_t ranges_ = 0;
};

}  // namespace covol
