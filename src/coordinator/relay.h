// Reaches the LUN for nodes that have no path, past the catalog, for the length of one term. It
// works before anybody is served, as those nodes cannot reclaim without their heartbeats.
#pragma once

#include <list>

#include "membership/term.h"
#include "protocol/forwarding.h"

namespace covol {

class Relay {
 public:
  // The term has begun.
  explicit Relay(Term& term) : term_(term), lun_(term.heartbeat().lun()), gate_(loop()) {}

  void accept(NodeId node, std::unique_ptr<Channel> channel);
  // Ends when the term has, and every command for another node.
  Task<> run();

 private:
  using Stream = std::shared_ptr<Channel>;
  struct Sender {
    std::list<Stream> streams;
    std::uint64_t ticket = 0;
    std::size_t requests = 0;  // Under way.
  };

  [[nodiscard]] Loop& loop() const { return term_.heartbeat().loop(); }
  Task<> listen(NodeId node, Stream stream);
  // The request points into `frame`.
  Task<> serve(NodeId node, Stream stream, fwd::Request request, Bytes frame);
  Task<Result<Bytes>> attach(NodeId node, Stream stream);
  Task<Result<Bytes>> read(fwd::Read request);
  Task<Status> change(NodeId node, const fwd::Operation& operation);
  [[nodiscard]] bool fits(DiskOffset offset, std::size_t length_bytes) const;
  Task<Error> refuse(DiskOffset offset, std::size_t length_bytes);

  Term& term_;
  Lun& lun_;
  std::map<NodeId, Sender> senders_;
  Gate gate_;
};

}  // namespace covol
