// One client, from its greeting to its end. When it names an export of another loop, the whole
// connection moves there, so nothing about an export is ever asked across threads.
#pragma once

#include "frontend/nbd/byte_budget.h"
#include "frontend/nbd/connection_table.h"
#include "frontend/nbd/directory.h"
#include "frontend/nbd/transmission.h"
#include "runtime/estate.h"

namespace covol::nbd {

inline constexpr const char* kParcelPrefix = "nbd.";

// What a server's connections have in common.
struct Commons {
  Commons(std::size_t shared_bytes, Estate* its_estate)
      : budget(shared_bytes), estate(its_estate) {}

  Directory directory;
  const std::shared_ptr<ConnectionTable> table = std::make_shared<ConnectionTable>();
  ByteBudget budget;
  Estate* const estate;  // May be null.
};

class Connection {
 public:
  // With a `tls` context, the client must use it.
  Connection(UniqueFd socket, net::TlsContext tls, std::shared_ptr<Commons> commons,
             TimePoint deadline);
  // It is past its handshake. Launch it on the thread of its export.
  // Its parcel stays until it is served, in case this process does not get that far.
  void inherit(KeptTransmission kept, std::string parcel_name) {
    inherited_ = std::move(kept);
    parcel_name_ = std::move(parcel_name);
  }

  // Serves the connection on `thread`, and on those that it moves to.
  static void launch(std::unique_ptr<Connection> connection, LoopThread& thread);

 private:
  static Task<> visit(std::unique_ptr<Connection> connection, LoopThread& thread);
  // The thread to move to, or none at the end.
  Task<LoopThread*> serve_on(LoopThread& thread);
  Task<> attach_and_transmit(EventLoop& loop, Export& disk);
  Task<> transmit(EventLoop& loop, AttachedDisk& disk, KeptTransmission start);
  void freeze(Loop& loop);

  // These say whether the connection still stands.
  Task<bool> send_output();
  Task<bool> receive_input();
  Task<bool> start_tls();
  Task<bool> await(net::Progress::Needs needs);

  net::Socket stream_;
  ConnectionTable::Ticket ticket_;
  net::TlsContext tls_;
  std::shared_ptr<Commons> commons_;
  std::optional<KeptTransmission> inherited_;
  std::string parcel_name_;
  const Transmission* transmission_ = nullptr;
  Handshake handshake_;
  std::unique_ptr<net::Readiness> readiness_;  // On the present loop.
};

}  // namespace covol::nbd
