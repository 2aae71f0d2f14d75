// Whether a loop that has run out of work should look for more, or sleep. Waking a sleeping core
// costs as much as a request does. Decisions only.
#pragma once

#include "base/types.h"

namespace covol {

class Polling {
 public:
  // How long to look at most. Zero: never.
  void set_limit(Duration limit) { limit_ = limit; }

  // It polls only while work has mostly come within the limit.
  void note_work(TimePoint began, TimePoint ended);
  // Between two looks the thread offers its core to others. If they keep it, polling gains nothing,
  // and loses the precedence of a thread that wakes.
  void note_yield(TimePoint began, TimePoint ended);
  // A deep queue hides the time of waking, and its server may need the core.
  void note_deep_queue() { credit_ = 0; }
  [[nodiscard]] bool is_due(TimePoint now) const;

 private:
  Duration limit_{};
  int credit_ = 0;
  int waits_ = 0;  // Since the last long one.
  TimePoint idle_since_;
  TimePoint resting_until_;
};

}  // namespace covol
