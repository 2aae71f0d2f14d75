// The server's connections, on whichever loops they are. Call it from any thread. It ends one by
// shutting its socket down, which the connection's own loop then notices.
#pragma once

#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>

#include "frontend/nbd/handshake.h"
#include "security/refusals.h"

namespace covol::nbd {

inline constexpr std::size_t kMaxConnections = 512;  // That have finished their handshakes.
// For each kind of security, so that strangers on the network cannot crowd out the Unix socket.
inline constexpr std::size_t kMaxHandshakes = 128;
// Likewise, of those that have been cut but keep their sockets, as they wait for a paused export.
inline constexpr std::size_t kMaxStranded = 512;

class ConnectionTable {
 private:
  enum class Phase : std::uint8_t { kHandshake, kTransmission, kCut };
  struct Entry {
    int fd;
    Security security;
    TimePoint deadline;
    Phase phase = Phase::kHandshake;
    std::optional<Principal> client{};
  };

 public:
  // A place in the table. Destroy it before the socket is closed.
  class Ticket {
   public:
    // If there are too many handshakes, the oldest is cut. One without a deadline does not count.
    Ticket(std::shared_ptr<ConnectionTable> table, int fd, Security security, TimePoint deadline);
    Ticket(const Ticket&) = delete;
    Ticket& operator=(const Ticket&) = delete;
    ~Ticket();

    // After TLS has accepted a certificate. False if that is refused.
    [[nodiscard]] bool identify(Principal client);
    // Before asking an export anything, which a cut cannot interrupt. Fails if too many are
    // stranded.
    [[nodiscard]] Status check_may_wait() const;
    // Lifts the deadline. Fails if there are too many connections, or this one has been cut.
    Status begin_transmission();

   private:
    std::shared_ptr<ConnectionTable> table_;
    std::list<Entry>::iterator entry_;
  };

  // Also cuts the connections that they apply to.
  void set_refusals(Refusals refusals);
  void cut_overdue_handshakes(TimePoint now);
  // Blocks until every ticket has been destroyed.
  void cut_all_and_wait();

 private:
  static void cut(Entry& entry);

  std::mutex mutex_;
  std::condition_variable emptied_;
  std::list<Entry> entries_;  // Oldest first.
  Refusals refusals_;
};

}  // namespace covol::nbd
