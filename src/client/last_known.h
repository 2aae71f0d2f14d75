// A value that must be answered even while the volume is paused, because hypervisors give up on
// storage that does not answer `statfs`, or a `stat` of its root, within two seconds.
#pragma once

#include "runtime/sync.h"

namespace covol {

template <typename T>
class LastKnown {
 public:
  LastKnown(Loop& loop, Gate& gate, T initial) : loop_(loop), gate_(gate), value_(initial) {}

  // What `fetch` gives if it is prompt; otherwise the last value that one gave.
  Task<T> get(Task<Result<T>> fetch) {
    if (overdue_ == 0) {
      const auto fetching = std::make_shared<Fetching>(loop_);
      gate_.spawn(store(std::move(fetch), fetching));
      co_await fetching->done.wait_for(kPatience);
      fetching->overdue = !fetching->done.is_set();
      if (fetching->overdue) ++overdue_;
    }
    co_return value_;
  }

 private:
  static constexpr Duration kPatience = std::chrono::seconds(1);

  struct Fetching {
    explicit Fetching(Loop& loop) : done(loop) {}
    Event done;
    bool overdue = false;
  };

  Task<> store(Task<Result<T>> fetch, std::shared_ptr<Fetching> fetching) {
    const Result<T> fetched = co_await fetch;
    if (fetched.ok()) value_ = *fetched;
    if (fetching->overdue) --overdue_;
    fetching->done.set();
  }

  Loop& loop_;
  Gate& gate_;
  T value_;
  std::size_t overdue_ = 0;
};

}  // namespace covol
