// Gives discarded blocks back to a thin array, one command at a time, and then frees them. A block
// stays discarded for as long as an UNMAP of it could land, also across a takeover.
#pragma once

#include "coordinator/state.h"

namespace covol {

class Unmapper {
 public:
  explicit Unmapper(CoordinatorState& state) : state_(state), turn_(state.loop) {}

  // Until the term ends.
  Task<> run();
  // Somebody needs the space: frees all of it, without unmapping any more.
  Task<Status> free_all();

 private:
  Task<Status> step();
  [[nodiscard]] bool has_work() const { return state_.catalog.counters().discarded_blocks > 0; }

  CoordinatorState& state_;
  Mutex turn_;
  std::size_t hurried_ = 0;
  bool warned_ = false;
};

}  // namespace covol
