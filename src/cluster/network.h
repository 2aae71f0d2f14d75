// How the cluster reaches other nodes, and lets them reach it. `rpc` implements this.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "cluster/event_log.h"
#include "cluster/registry.h"
#include "cluster/reports.h"
#include "protocol/peers.h"
#include "runtime/event_loop.h"
#include "security/certificates.h"
#include "security/refusals.h"
#include "security/token.h"

namespace covol {

// A channel that does not belong to a loop yet. Call it once, from the thread of that loop;
// dropping it instead closes the channel.
using IncomingChannel = std::function<std::unique_ptr<Channel>(EventLoop&)>;

// A request to join.
struct Petition {
  Bytes invitation_secret;
  Bytes node_secret;  // The joiner's identity follows from it.
  NodeProfile profile;
};

struct Acceptance {
  Registry registry;
  Authority authority;
};

// What other nodes can ask of this one. Make the tasks on any thread, and run them on the cluster's
// loop. `caller` is the identity in the node's certificate.
class PeerHandler {
 public:
  virtual ~PeerHandler() = default;

  virtual Task<Status> accept(Uuid caller, Uuid volume, Lane lane, IncomingChannel channel) = 0;
  virtual Task<Result<Candidacy>> nominate(Uuid caller, Uuid volume) = 0;
  virtual Task<Result<std::optional<Registry>>> exchange(Uuid caller, Registry theirs) = 0;
  virtual Task<Status> commit(Uuid caller, Registry next) = 0;
  virtual Task<Result<NodeReport>> report(Uuid caller, ReportScope scope) = 0;
  virtual Task<Result<std::vector<ClusterEvent>>> events(Uuid caller, EventMarks theirs) = 0;
  // For anybody, with or without a certificate.
  virtual Task<Result<Acceptance>> admit(Petition petition) = 0;
};

// Call it from the cluster's loop, except dial(). A call ends within its `limit`. kUnreachable
// means that there was no answer, though the node may have acted on the request.
class Network {
 public:
  virtual ~Network() = default;

  // Serves `handler` on the addresses. Call it before any of the following but join() and
  // is_running().
  virtual Status open(const Credentials& credentials, const std::vector<std::string>& addresses,
                      PeerHandler& handler) = 0;
  virtual void set_nodes(const std::vector<NodeEntry>& nodes) = 0;
  // Holds at once, also for open connections and channels. A refused node can still exchange() and
  // join(). Administrators and monitors are let in only after the first call.
  virtual void set_refusals(const Refusals& refusals) = 0;

  // From the thread of `loop`, to which the channel then belongs.
  virtual std::unique_ptr<Channel> dial(EventLoop& loop, NodeId node, const Uuid& volume,
                                        Lane lane) = 0;

  virtual Task<Result<Candidacy>> nominate(NodeId node, Uuid volume, Duration limit) = 0;
  // Gives the node our registry, and returns its own if that is newer.
  virtual Task<Result<std::optional<Registry>>> exchange(NodeId node, Registry ours,
                                                         Duration limit) = 0;
  // See Registrar::commit_as_keeper().
  virtual Task<Status> commit(NodeId keeper, Registry next, Duration limit) = 0;
  virtual Task<Result<NodeReport>> report(NodeId node, ReportScope scope, Duration limit) = 0;
  // Events that the node has and we lack, though maybe not all.
  virtual Task<Result<std::vector<ClusterEvent>>> events(NodeId node, EventMarks ours,
                                                         Duration limit) = 0;

  // Whether a server at one of the node's addresses proves that it has the node's identity.
  virtual Task<bool> is_running(NodeEntry node, Credentials credentials, Duration limit) = 0;

  // Sends nothing to a server that is not a node of the cluster that the token describes.
  virtual Task<Result<Acceptance>> join(Token token, Petition petition, Duration limit) = 0;
};

}  // namespace covol
