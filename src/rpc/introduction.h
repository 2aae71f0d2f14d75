// Either end's steps on a socket before its stream begins. Only for the .cpp files of `rpc`.
#pragma once

#include "net/readiness.h"
#include "rpc/greeting.h"

namespace covol::rpc {

// It cuts the socket after kGreetingLimit. A step fails if the connection has ended.
class Introduction {
 public:
  Introduction(EventLoop& loop, net::Socket& socket);
  Introduction(const Introduction&) = delete;
  Introduction& operator=(const Introduction&) = delete;
  ~Introduction() { loop_.cancel_timer(deadline_); }

  // On a socket that may still be connecting.
  Task<bool> greet(net::TlsContext tls, Uuid callee, Greeting greeting);
  // The first byte, which stays to be read.
  Task<std::optional<std::byte>> peek();
  // On a socket that has the mark to read.
  Task<std::optional<Greeting>> await_greeting(net::TlsContext tls);

 private:
  // Until it needs nothing more.
  Task<bool> repeat(std::function<net::Progress::Needs()> step);

  EventLoop& loop_;
  net::Socket& socket_;
  net::Readiness readiness_;
  TimerId deadline_;
};

}  // namespace covol::rpc
