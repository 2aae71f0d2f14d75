// Answers EINTR to the waiting requests of threads that have been killed, so that they can die.
//
// FUSE_INTERRUPT cannot tell us when. The kernel sends it once, for the first signal of any kind,
// and many programs do not expect EINTR from a file. It sends none for asynchronous I/O, or for the
// files that a killed process closes. So the threads of requests that wait long are looked at.
#pragma once

#include <fuse_lowlevel.h>

#include <list>
#include <set>

#include "runtime/sync.h"

namespace covol::fuse {

class Interrupts {
 public:
  // While one of these lives, its request may be answered. So it must cover only waits after which
  // the request has had no effect, or none that anybody could mind.
  class Wait {
   public:
    Wait(Interrupts& interrupts, fuse_req_t request);
    Wait(const Wait&) = delete;
    Wait& operator=(const Wait&) = delete;
    ~Wait();

    // If so, the request has been answered, and is gone.
    [[nodiscard]] bool interrupted() const { return request_ == nullptr; }

   private:
    friend class Interrupts;
    Interrupts& interrupts_;
    fuse_req_t request_;
    std::uint64_t round_;  // The one in which it began.
    std::list<Wait*>::iterator place_;
  };

  explicit Interrupts(Loop& loop) : loop_(loop), stopping_(loop), gate_(loop) {}

  // Call it when no Wait is left.
  Task<> stop();

 private:
  Task<> watch();
  // Those of the requests that have waited for a whole round.
  [[nodiscard]] std::set<pid_t> overdue_threads() const;
  void interrupt(const std::set<pid_t>& threads);

  Loop& loop_;
  std::list<Wait*> waits_;     // Not yet interrupted, oldest first.
  std::size_t abandoned_ = 0;  // Interrupted, and still waiting.
  std::uint64_t round_ = 0;
  Event stopping_;
  Gate gate_;
};

}  // namespace covol::fuse
