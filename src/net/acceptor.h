// Waits, on one loop, for the callers of a listening socket.
#pragma once

#include "platform/files.h"
#include "runtime/event_loop.h"
#include "runtime/sync.h"

namespace covol::net {

class Acceptor {
 public:
  using Accept = Result<UniqueFd> (*)(int listener, std::string_view who);

  // Whoever sets `stopping` notifies `changed`. `who` names a caller in the log.
  Acceptor(EventLoop& loop, int listener, Accept accept, std::string_view who, const bool& stopping,
           Condition& changed)
      : listener_(listener),
        accept_(accept),
        who_(who),
        stopping_(stopping),
        changed_(changed),
        watch_(loop.watch(listener)) {}

  // Invalid once it is stopping.
  Task<UniqueFd> next();

 private:
  const int listener_;
  const Accept accept_;
  const std::string_view who_;
  const bool& stopping_;
  Condition& changed_;
  const std::unique_ptr<FdWatch> watch_;
  bool ready_ = false;
};

}  // namespace covol::net
