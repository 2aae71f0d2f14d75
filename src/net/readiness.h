// Waits, on one loop, for a socket to be ready. Destroy it before the socket, with nobody waiting.
#pragma once

#include "net/socket.h"
#include "runtime/event_loop.h"
#include "runtime/sync.h"

namespace covol::net {

class Readiness {
 public:
  Readiness(EventLoop& loop, int fd) : watch_(loop.watch(fd)), readable_(loop), writable_(loop) {}

  // For kReadable or kWritable. Also ends when the socket is shut down. Several tasks may wait, as
  // TLS can make a reader wait to write.
  Condition::Waiter wait(Progress::Needs needs) {
    const bool reads = needs == Progress::Needs::kReadable;
    Direction& direction = reads ? readable_ : writable_;
    if (!std::exchange(direction.armed, true)) {
      const auto ready = [&direction] {
        direction.armed = false;
        direction.ready.notify_all();
      };
      reads ? watch_->when_readable(ready) : watch_->when_writable(ready);
    }
    return direction.ready.wait();
  }

 private:
  struct Direction {
    explicit Direction(Loop& loop) : ready(loop) {}
    Condition ready;
    bool armed = false;
  };

  std::unique_ptr<FdWatch> watch_;
  Direction readable_;
  Direction writable_;
};

}  // namespace covol::net
