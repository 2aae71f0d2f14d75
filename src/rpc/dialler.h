// Connects the streams that this node opens. It has a thread of its own, so that handshakes hold up
// no pulse and no volume. Only for the .cpp files of `rpc`.
#pragma once

#include "net/tcp.h"
#include "rpc/greeting.h"
#include "rpc/stream.h"
#include "runtime/loop_thread.h"

namespace covol::rpc {

// Destroying it waits for the streams that have neither begun nor ended.
class Dialler {
 public:
  // Once, before open().
  void use(net::TlsContext tls) { tls_ = std::move(tls); }
  // From any thread. The stream begins or ends.
  void open(std::shared_ptr<Stream> stream, std::string address, Uuid callee, Greeting greeting);

 private:
  Task<> connect(std::shared_ptr<Stream> stream, std::string address, Uuid callee,
                 Greeting greeting);
  Task<std::vector<net::Endpoint>> look_up(std::string address);

  net::TlsContext tls_;
  LoopThread thread_;
};

}  // namespace covol::rpc
