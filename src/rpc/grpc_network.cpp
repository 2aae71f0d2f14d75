#include "rpc/grpc_network.h"

#include <fmt/format.h>
#include <grpcpp/channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/impl/codegen/proto_utils.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/codec.h"
#include "base/log.h"
#include "rpc/client/calls.h"
#include "rpc/peer_server.h"
#include "rpc/stream.h"
#include "security/secrets.h"

namespace covol::rpc {
namespace {

namespace pb = peer::v1;
using google::protobuf::Message;

// One of a node's addresses.
struct Route {
  std::string address;
  std::shared_ptr<grpc::Channel> channel;
};

struct KnownNode {
  Uuid identity;
  NodeProfile profile;
  std::vector<Route> routes;
};

bool is_connected(const Route& route) {
  return route.channel->GetState(/*try_to_connect=*/true) == GRPC_CHANNEL_READY;
}

// How many of the routes share a call's time: those that are connected, or else all. A connection
// that has just been cut still looks connected, so even the first must leave the others some.
std::ptrdiff_t contenders(std::span<const Route> routes) {
  const std::ptrdiff_t connected = std::ranges::count_if(routes, is_connected);
  return connected > 0 ? connected : std::ssize(routes);
}

std::string path_of(std::string_view method) {
  return fmt::format("/covol.peer.v1.Peer/{}", method);
}

void state_protocol(grpc::ClientContext& context) {
  context.AddMetadata(kProtocolKey, std::to_string(kProtocolVersion));
}

struct ClientWire final : Wire {
  void read(pb::Frames& frames, void* tag) override { call->Read(&frames, tag); }
  void write(const pb::Frames& frames, void* tag) override { call->Write(frames, tag); }
  void cancel() override { context.TryCancel(); }

  grpc::ClientContext context;
  std::unique_ptr<grpc::ClientAsyncReaderWriter<pb::Frames, pb::Frames>> call;
};

// Starts the stream's call on the first of the routes that connects.
void open_stream(CallQueue& calls, const std::shared_ptr<Stream>& stream, std::vector<Route> routes,
                 const Uuid& volume, Lane lane) {
  if (routes.empty()) {
    stream->end();
    return;
  }
  const auto wire = std::make_shared<ClientWire>();
  state_protocol(wire->context);
  wire->context.AddMetadata(kVolumeKey, volume.to_string());
  wire->context.AddMetadata(kLaneKey, std::to_string(raw(lane)));
  grpc::TemplatedGenericStub<pb::Frames, pb::Frames> stub(routes.front().channel);
  wire->call = stub.PrepareCall(&wire->context, path_of("OpenChannel"), &calls.queue());
  if (!stream->use(wire)) return;
  routes.erase(routes.begin());
  wire->call->StartCall(calls.then([&calls, stream, wire, routes, volume, lane](bool started) {
    if (started) {
      stream->begin();
    } else {
      open_stream(calls, stream, routes, volume, lane);
    }
  }));
}

// Takes the place of TLS's own verification for a joiner, which has no certificate of the authority
// yet. It runs during the handshake, before any request is sent.
class FingerprintVerifier final : public grpc::experimental::ExternalCertificateVerifier {
 public:
  using Request = grpc::experimental::TlsCustomVerificationCheckRequest;

  explicit FingerprintVerifier(Bytes fingerprint) : fingerprint_(std::move(fingerprint)) {}

  bool Verify(Request* request, std::function<void(grpc::Status)>, grpc::Status* verdict) override {
    const grpc::string_ref leaf = request->peer_cert();
    const grpc::string_ref chain = request->peer_cert_full_chain();
    if (!is_node_of({leaf.data(), leaf.size()}, {chain.data(), chain.size()}, fingerprint_)) {
      *verdict = {grpc::UNAUTHENTICATED, kForeignCertificate};
    }
    return true;
  }
  void Cancel(Request*) override {}

 private:
  Bytes fingerprint_;
};

std::shared_ptr<grpc::ChannelCredentials> pinned_tls(const Bytes& fingerprint) {
  grpc::experimental::TlsChannelCredentialsOptions options;
  options.set_verify_server_certs(false);
  options.set_check_call_host(false);
  options.set_certificate_verifier(
      grpc::experimental::ExternalCertificateVerifier::Create<FingerprintVerifier>(fingerprint));
  return grpc::experimental::TlsCredentials(options);
}

class Transport final : public GrpcNetwork {
 public:
  explicit Transport(LoopThread& thread)
      : thread_(thread), calls_(std::make_unique<grpc::CompletionQueue>()) {}

  void administer(Cluster& cluster) override { administered_ = &cluster; }

  Status open(const Credentials& credentials, const std::vector<std::string>& addresses,
              PeerHandler& handler) override {
    auto started =
        PeerServer::start(credentials, addresses, thread_.inbox(), handler, administered_);
    if (!started.ok()) return started.error();
    server_ = std::move(*started);
    tls_ = mutual_tls(credentials);
    return {};
  }

  void stop_serving() override { server_.reset(); }

  void set_nodes(const std::vector<NodeEntry>& nodes) override {
    const std::scoped_lock lock(mutex_);
    std::map<NodeId, KnownNode> known;
    for (const NodeEntry& node : nodes) {
      const auto old = nodes_.find(node.id);
      const bool unchanged = old != nodes_.end() && old->second.identity == node.identity &&
                             old->second.profile == node.profile;
      known.emplace(node.id, unchanged ? std::move(old->second) : learn(node, tls_));
    }
    nodes_ = std::move(known);
  }

  std::unique_ptr<Channel> dial(Loop& loop, NodeId node, const Uuid& volume, Lane lane) override {
    const auto stream = std::make_shared<Stream>(calls_);
    open_stream(calls_, stream, find(node).routes, volume, lane);
    return stream->channel()(loop);
  }

  Task<Result<Candidacy>> nominate(NodeId node, Uuid volume, Duration limit) override {
    pb::NominateRequest request;
    request.set_volume(volume.to_string());
    pb::NominateResponse response;
    const Status called = co_await call_node(node, "Nominate", request, response, limit);
    if (!called.ok()) co_return called.error();
    std::optional<Candidacy> answer = decode<Candidacy>(bytes_of(response.candidacy()));
    if (!answer) co_return Error{Errc::kProtocol, "the node's answer is damaged"};
    answer->node = node;
    co_return *answer;
  }

  Task<Result<std::optional<Registry>>> exchange(NodeId node, Registry ours,
                                                 Duration limit) override {
    pb::ExchangeRegistryRequest request;
    request.set_registry(std::string(text_of(encode_registry(ours))));
    pb::ExchangeRegistryResponse response;
    const Status called = co_await call_node(node, "ExchangeRegistry", request, response, limit);
    if (!called.ok()) co_return called.error();
    if (response.registry().empty()) co_return std::optional<Registry>();
    const Result<Registry> newer = decode_registry(bytes_of(response.registry()));
    if (!newer.ok()) co_return newer.error().within("cannot read another node's registry");
    co_return std::optional(*newer);
  }

  Task<Status> commit(NodeId founder, Registry next, Duration limit) override {
    pb::CommitRegistryRequest request;
    request.set_registry(std::string(text_of(encode_registry(next))));
    pb::CommitRegistryResponse response;
    co_return co_await call_node(founder, "CommitRegistry", request, response, limit);
  }

  Task<Result<NodeReport>> report(NodeId node, Duration limit) override {
    const pb::GetReportRequest request;
    pb::GetReportResponse response;
    const Status called = co_await call_node(node, "GetReport", request, response, limit);
    if (!called.ok()) co_return called.error();
    const std::optional<NodeReport> decoded = decode<NodeReport>(bytes_of(response.report()));
    if (!decoded) co_return Error{Errc::kProtocol, "the node's report is damaged"};
    co_return *decoded;
  }

  Task<Result<std::vector<ClusterEvent>>> events(NodeId node, EventMarks ours,
                                                 Duration limit) override {
    pb::GetEventsRequest request;
    request.set_marks(std::string(text_of(encode(ours))));
    pb::GetEventsResponse response;
    const Status called = co_await call_node(node, "GetEvents", request, response, limit);
    if (!called.ok()) co_return called.error();
    auto decoded = decode<std::vector<ClusterEvent>>(bytes_of(response.events()));
    if (!decoded) co_return Error{Errc::kProtocol, "the node's events are damaged"};
    co_return std::move(*decoded);
  }

  Task<bool> is_running(NodeEntry node, Credentials credentials, Duration limit) override {
    const KnownNode known = learn(node, mutual_tls(credentials));
    const pb::GetReportRequest request;
    pb::GetReportResponse response;
    const CallOutcome outcome = co_await call(known.routes, "GetReport", request, response, limit);
    // The handshake is the proof, even if the node is too busy to answer.
    co_return outcome.status.ok() || std::ranges::any_of(known.routes, is_connected);
  }

  Task<Result<Acceptance>> join(Token token, Petition petition, Duration limit) override {
    pb::JoinRequest request;
    request.set_invitation_secret(std::string(text_of(petition.invitation_secret)));
    request.set_node_secret(std::string(text_of(petition.node_secret)));
    request.set_name(petition.profile.name);
    for (const std::string& address : petition.profile.addresses) request.add_addresses(address);
    request.set_initiator_name(petition.profile.initiator_name);

    const auto tls = pinned_tls(token.authority_fingerprint);
    std::vector<Route> routes;
    for (const std::string& address : token.addresses) {
      routes.push_back({address, connect_tls(address, tls, kAnyNodeHost, channel_arguments())});
    }
    pb::JoinResponse response;
    const CallOutcome outcome = co_await call(routes, "Join", request, response, limit);
    if (!outcome.answered) {
      co_return Error{Errc::kUnreachable,
                      fmt::format("cannot reach the node that made the invitation {}; see that it "
                                  "is up and try again, or invite from another node",
                                  outcome.status.error().message)};
    }
    if (!outcome.status.ok()) co_return outcome.status.error().within("the inviting node refuses");
    const Result<Registry> registry = decode_registry(bytes_of(response.registry()));
    if (!registry.ok()) co_return registry.error().within("cannot read the cluster's registry");
    const Authority authority{response.authority_certificate(), response.authority_key()};
    co_return Acceptance{*registry, authority};
  }

 private:
  static KnownNode learn(const NodeEntry& node,
                         const std::shared_ptr<grpc::ChannelCredentials>& tls) {
    grpc::ChannelArguments arguments = channel_arguments();
    arguments.SetMaxReceiveMessageSize(kMaxPeerMessageBytes);
    KnownNode known{node.identity, node.profile, {}};
    for (const std::string& address : node.profile.addresses) {
      known.routes.push_back(
          {address, connect_tls(address, tls, host_of_node(node.identity), arguments)});
    }
    return known;
  }

  // With the routes that are connected first, and otherwise in order of preference.
  KnownNode find(NodeId node) {
    std::unique_lock lock(mutex_);
    const auto found = nodes_.find(node);
    if (found == nodes_.end()) return {.profile = {.name = std::to_string(raw(node))}};
    KnownNode known = found->second;
    lock.unlock();
    auto place = known.routes.begin();
    for (auto route = place; route != known.routes.end(); ++route) {
      if (is_connected(*route)) std::rotate(place++, route, route + 1);
    }
    return known;
  }

  Task<Status> call_node(NodeId node, std::string_view method, const Message& request,
                         Message& response, Duration limit) {
    const KnownNode known = find(node);
    const CallOutcome outcome = co_await call(known.routes, method, request, response, limit);
    if (outcome.status.ok()) {
      refusals_.erase(node);
      co_return Status{};
    }
    const Error& error = outcome.status.error();
    if (!outcome.answered) {
      co_return Error{Errc::kUnreachable,
                      fmt::format("cannot reach node {} {}", known.profile.name, error.message)};
    }
    const Error refusal = error.within(fmt::format("node {} refuses", known.profile.name));
    if (error.code == Errc::kUnsupported && refusals_.insert(node).second) {
      log::error("{}", refusal.message);
    }
    co_return refusal;
  }

  // Tries the routes in turn until one answers. Every call can safely be repeated.
  Task<CallOutcome> call(const std::vector<Route>& routes, std::string_view method,
                         const Message& request, Message& response, Duration limit) {
    const TimePoint deadline = thread_.loop().now() + limit;
    std::vector<std::string> failures;
    for (const Route& route : routes) {
      const Duration left = deadline - thread_.loop().now();
      const Duration share = left / contenders(std::span(routes).subspan(failures.size()));
      CallOutcome outcome = co_await attempt(route, method, request, response, share);
      if (outcome.answered) co_return outcome;
      failures.push_back(fmt::format("at {} ({})", route.address, outcome.status.error().message));
    }
    if (routes.empty()) failures.emplace_back("(it has no known address)");
    const Error unanswered{Errc::kUnreachable, fmt::format("{}", fmt::join(failures, " or "))};
    co_return CallOutcome{unanswered, false};
  }

  Task<CallOutcome> attempt(const Route& route, std::string_view method, const Message& request,
                            Message& response, Duration limit) {
    Loop& loop = thread_.loop();
    grpc::ClientContext context;
    state_protocol(context);
    set_limit(context, limit);
    const std::string path = path_of(method);
    grpc::TemplatedGenericStub<Message, Message> stub(route.channel);
    const auto unary = stub.PrepareUnaryCall(&context, path, request, &calls_.queue());
    grpc::Status status;
    const Future<bool> finished(loop);
    unary->StartCall();
    unary->Finish(&response, &status, calls_.then([&loop, finished](bool) {
      loop.post([finished] { finished.set(true); });
    }));
    co_await finished.get();
    co_return outcome_of(status, context);
  }

  LoopThread& thread_;
  CallQueue calls_;
  Cluster* administered_ = nullptr;
  std::unique_ptr<PeerServer> server_;
  std::shared_ptr<grpc::ChannelCredentials> tls_;
  std::set<NodeId> refusals_;  // The nodes whose incompatibility has been logged.
  std::mutex mutex_;           // For nodes_.
  std::map<NodeId, KnownNode> nodes_;
};

}  // namespace

std::unique_ptr<GrpcNetwork> GrpcNetwork::make(LoopThread& cluster_thread) {
  capture_grpc_log();
  return std::make_unique<Transport>(cluster_thread);
}

}  // namespace covol::rpc
