// Keeps the pool filled ahead of need, so that a write to a hole waits for no request.
#pragma once

#include "client/link.h"
#include "client/pool.h"

namespace covol {

class Allocator {
 public:
  Allocator(Loop& loop, Link& link, Gate& gate)
      : loop_(loop), link_(link), gate_(gate), refill_turn_(loop) {}

  // Blocks for a non-empty start of `hole`. kNoSpace comes only after every pool was recalled.
  Task<Result<Extent>> allocate(InodeId inode, Range hole, bool large_file);
  // Takes back blocks that were not mapped after all. No write to them may be in doubt.
  void take_back(Range blocks) { pool_.add(blocks); }
  // The file is not being written any more.
  void release_windows(InodeId inode) { pool_.release_windows(inode); }

  // Before anything is allocated: returns what an earlier process had left in the pool.
  Task<Status> dissolve_inherited();
  // Returns the whole pool to the coordinator.
  Task<Status> shed();
  // Gathers what released windows have left, and returns the scraps if they have piled up.
  Task<Status> tidy();

 private:
  Task<Status> refill(bool urgent, std::uint64_t needed_blocks = 0);
  Task<> refill_ahead();
  Task<> sweep();
  Task<Status> give_back(bool scraps_only);

  Loop& loop_;
  Link& link_;
  Gate& gate_;
  Pool pool_;
  Mutex refill_turn_;
  std::uint64_t refills_ = 0;
  std::uint64_t refill_blocks_ = 0;
  TimePoint last_refill_;
  bool refilling_ahead_ = false;
  bool tight_ = false;  // The volume has no whole windows to spare.
};

}  // namespace covol
