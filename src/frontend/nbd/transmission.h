// One connection's requests and replies, on its export's loop.
//
// A request counts as under way until its reply has been sent. At the limits nothing more is read,
// so a client that does not read holds up only itself. Beyond its own share, a request also waits
// for room in the server's budget, before anything is allocated for it.
#pragma once

#include <deque>
#include <list>

#include "frontend/nbd/byte_budget.h"
#include "frontend/nbd/replies.h"
#include "net/readiness.h"

namespace covol::nbd {

// Of one connection. The request that crosses the second limit is still taken.
inline constexpr std::size_t kMaxRequestsUnderWay = 128;
inline constexpr std::size_t kMaxBytesUnderWay = 16 * kMiB;

// A connection between two processes. To the second, the requests that were under way are new.
struct KeptTransmission {
  std::string export_name;
  Terms terms;
  Bytes input;   // Read, and not answered.
  Bytes output;  // Not sent.

  static auto fields(auto& self) {
    return std::tie(self.export_name, self.terms, self.input, self.output);
  }
};

class Transmission {
 public:
  Transmission(EventLoop& loop, net::Socket& stream, net::Readiness& readiness, AttachedDisk& disk,
               ByteBudget& budget, KeptTransmission start);

  // Until the client has gone or the stream is cut, and every call of the disk has ended.
  Task<> run();
  // Nothing if the connection is ending.
  [[nodiscard]] std::optional<KeptTransmission> state() const;

 private:
  struct Outgoing {
    Reply reply;
    std::size_t cost_bytes = 0;
  };

  Task<> receive();
  // Whether the client goes on.
  bool start(Request request);
  Task<> serve(Request request, std::size_t cost_bytes);
  Task<Status> change(const Request& request);
  Reply reply_error(const Request& request, const Error& error);
  void queue(Reply reply, std::size_t cost_bytes);
  Task<> send();
  net::Progress send_some();
  void retire_first();
  // For the next request.
  bool find_room();

  EventLoop& loop_;
  net::Socket& stream_;
  net::Readiness& readiness_;
  AttachedDisk& disk_;
  ByteBudget::Share share_;
  Terms terms_;
  std::string export_name_;
  Bytes inherited_input_;
  ByteView unread_;  // Of that.
  RequestParser parser_;
  std::list<const Request*> serving_;
  std::deque<Outgoing> outgoing_;
  std::size_t sent_bytes_ = 0;  // Of the first reply.
  std::size_t requests_under_way_ = 0;
  std::size_t bytes_under_way_ = 0;
  std::size_t arriving_bytes_ = 0;  // Of the request that is being parsed.
  bool receiving_ = true;
  bool signed_off_ = false;
  bool broken_ = false;  // Replies are thrown away.
  bool error_logged_ = false;
  Condition has_room_;
  Condition has_work_;
  Gate tasks_;
};

}  // namespace covol::nbd
