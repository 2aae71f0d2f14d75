// Connects the streams that this node opens. It has a thread of its own, so that handshakes hold up
// no pulse and no volume. Only for the .cpp files of `rpc`.
#pragma once

#include <map>

#include "net/tcp.h"
#include "rpc/greeting.h"
#include "rpc/stream.h"
#include "runtime/loop_thread.h"

namespace covol::rpc {

// Destroying it waits for the streams that have neither begun nor ended.
class Dialler {
 public:
  ~Dialler() { thread_.join(); }

  // Once, before open().
  void use(net::TlsContext tls) { tls_ = std::move(tls); }
  // From any thread, when the address has begun to answer. Streams keep to the last answer, as the
  // name service may be a guest that is waiting for the volume.
  void look_up(std::string address);
  // From any thread. The stream begins or ends.
  void open(std::shared_ptr<Stream> stream, std::string address, Uuid callee, Greeting greeting);

 private:
  struct Destination {
    std::vector<Endpoint> endpoints;
    bool looking = false;
    bool failure_logged = false;
  };

  Task<> connect(std::shared_ptr<Stream> stream, std::string address, Uuid callee,
                 Greeting greeting);
  Task<> resolve(std::string address);

  net::TlsContext tls_;
  LoopThread thread_;
  // These belong to the thread.
  std::map<std::string, Destination> destinations_;
  Condition resolved_{thread_.loop()};
};

}  // namespace covol::rpc
