// A node's NBD server. It greets clients on a thread of its own, and moves each connection to the
// loop of the export that it names. Call it from any thread.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "frontend/block/export.h"
#include "runtime/estate.h"
#include "runtime/loop_thread.h"
#include "security/certificates.h"
#include "security/refusals.h"

namespace covol::nbd {

class Server {
 public:
  static constexpr Duration kHandshakeLimit = std::chrono::seconds(30);
  static constexpr std::size_t kSharedBytes = 1024 * kMiB;

  // The process must ignore SIGPIPE. `shared_bytes` is the ByteBudget of all connections.
  // It goes on with the connections in the `estate`, as their exports are published.
  static std::unique_ptr<Server> make(Duration handshake_limit = kHandshakeLimit,
                                      std::size_t shared_bytes = kSharedBytes,
                                      Estate* estate = nullptr);
  // Blocks until every connection has ended, and removes the socket. Close the exports first, and
  // keep their threads running until this returns.
  virtual ~Server() = default;

  // Serves the process's own user and `group`. Makes the folder if need be. Refuses a path that
  // another program serves, or that is not a socket. Blocks briefly.
  virtual Status listen_on_unix_socket(const std::string& path,
                                       std::optional<std::uint32_t> group) = 0;
  // On "host:port" or "[host]:port"; may be called for several. Blocks on name lookup. Clients are
  // turned away until set_credentials(), and then need an administrator's certificate.
  virtual Status listen_on_tcp(const std::string& address) = 0;
  // From issue_export_credentials(). For connections from now on.
  virtual Status set_credentials(const Credentials& credentials) = 0;
  // Also ends the connections of the clients that are refused.
  virtual void set_refusals(const Refusals& refusals) = 0;

  // `disk` belongs to the loop of `thread`. kExists if the name is taken.
  virtual Status publish(const std::string& name, LoopThread& thread,
                         std::shared_ptr<Export> disk) = 0;
  // New clients no longer find it. Closing the export ends those that it has.
  virtual void withdraw(const std::string& name) = 0;
};

}  // namespace covol::nbd
