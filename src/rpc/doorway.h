// Accepts the connections to a node's cluster addresses, on a thread of its own, and tells gRPC's
// from the volumes' streams. Only for the .cpp files of `rpc`.
#pragma once

#include <list>

#include "rpc/greeting.h"
#include "rpc/stream.h"
#include "runtime/loop_thread.h"

namespace covol::rpc {

// Of the connections that have yet to say what they are. One more ends the oldest.
inline constexpr std::size_t kMaxStrangers = 1024;

class Doorway {
 public:
  // Called from the doorway's thread.
  class Guests {
   public:
    virtual ~Guests() = default;

    // Nothing has been read from it.
    virtual void take_call(UniqueFd socket) = 0;
    // `caller` has shown a node's certificate.
    virtual void take_stream(const std::shared_ptr<Stream>& stream, const Uuid& caller,
                             const Greeting& greeting) = 0;
  };

  Doorway(std::vector<UniqueFd> listeners, net::TlsContext tls, Guests& guests);
  Doorway(const Doorway&) = delete;
  Doorway& operator=(const Doorway&) = delete;
  // Closes the listeners, and the connections that it has not passed on.
  ~Doorway();

 private:
  Task<> accept_from(UniqueFd listener);
  Task<> receive(std::shared_ptr<net::Socket> socket);
  Task<> stop();

  const net::TlsContext tls_;
  Guests& guests_;
  LoopThread thread_;
  // These belong to the thread.
  Condition changed_;
  bool stopping_ = false;
  Gate receiving_{thread_.loop()};
  std::list<std::shared_ptr<net::Socket>> strangers_;  // Oldest first.
};

}  // namespace covol::rpc
