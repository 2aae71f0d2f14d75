#include "rpc/grpc_network.h"

#include <absl/synchronization/mutex.h>
#include <fmt/format.h>
#include <grpcpp/channel.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <set>

#include "base/codec.h"
#include "base/log.h"
#include "covol/peer/v1/peer.pb.h"
#include "rpc/callers.h"
#include "rpc/neighbour.h"
#include "rpc/peer_server.h"
#include "security/secrets.h"

namespace covol::rpc {
namespace {

namespace peer_pb = peer::v1;

constexpr const char* kExchangeMethod = "ExchangeRegistry";

using Channels = std::vector<std::shared_ptr<grpc::Channel>>;

bool is_connected(const std::shared_ptr<grpc::Channel>& channel) {
  return channel->GetState(/*try_to_connect=*/false) == GRPC_CHANNEL_READY;
}

Channels channels_to(const NodeEntry& node, const std::shared_ptr<grpc::ChannelCredentials>& tls) {
  Channels channels;
  for (const std::string& address : node.profile.addresses) {
    channels.push_back(channel_to(node.identity, address, tls));
  }
  return channels;
}

Status parse(const Reply& reply, google::protobuf::Message& response) {
  if (!reply.outcome.status.ok()) return reply.outcome.status;
  if (response.ParseFromString(reply.body)) return {};
  return Error{Errc::kProtocol, "the node's answer is damaged"};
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

// The neighbours live on a loop of their own, so that pulses wait neither for a volume nor for the
// cluster's writes to the state folder.
class Transport final : public GrpcNetwork {
 public:
  explicit Transport(LoopThread& thread)
      : thread_(thread), calls_(std::make_unique<grpc::CompletionQueue>()), stopping_(own_.loop()) {
    own_.inbox().submit(watch_callers());
  }
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;
  ~Transport() override {
    own_.inbox().submit(stop());
    own_.join();
  }

  void administer(Cluster& cluster) override { administered_ = &cluster; }

  Status open(const Credentials& credentials, const std::vector<std::string>& addresses,
              PeerHandler& handler) override {
    const Result<net::TlsContext> streams = net::make_tls_context(credentials, net::Admits::kNodes);
    if (!streams.ok()) return streams.error();
    dialler_.use(*streams);
    auto started = PeerServer::start(credentials, addresses, thread_.inbox(), handler, callers_,
                                     administered_);
    if (!started.ok()) return started.error();
    server_ = std::move(*started);
    tls_ = mutual_tls(credentials);
    self_ = principal_of(credentials.certificate).value_or(Principal{}).node;
    return {};
  }

  void stop_serving() override {
    std::unique_lock lock(server_mutex_);
    const std::unique_ptr<PeerServer> stopping = std::move(server_);
    lock.unlock();
  }

  void set_nodes(const std::vector<NodeEntry>& nodes) override {
    own_.inbox().submit(follow(nodes));
  }

  void set_refusals(const Refusals& refusals) override {
    const std::scoped_lock lock(server_mutex_);
    if (server_) server_->set_refusals(refusals);
  }

  std::unique_ptr<Channel> dial(EventLoop& loop, NodeId node, const Uuid& volume,
                                Lane lane) override {
    const auto stream = std::make_shared<Stream>();
    own_.inbox().submit(place(stream, node, volume, lane));
    return stream->channel()(loop);
  }

  Task<Result<Candidacy>> nominate(NodeId node, Uuid volume, Duration limit) override {
    peer_pb::NominateRequest request;
    request.set_volume(volume.to_string());
    const Reply reply = co_await call(node, "Nominate", request, limit);
    if (reply.refused) co_return Candidacy{.node = node, .refused = true};
    peer_pb::NominateResponse response;
    if (const Status parsed = parse(reply, response); !parsed.ok()) co_return parsed.error();
    std::optional<Candidacy> answer = decode<Candidacy>(bytes_of(response.candidacy()));
    if (!answer) co_return Error{Errc::kProtocol, "the node's answer is damaged"};
    answer->node = node;
    co_return *answer;
  }

  Task<Result<std::optional<Registry>>> exchange(NodeId node, Registry ours,
                                                 Duration limit) override {
    peer_pb::ExchangeRegistryRequest request;
    request.set_registry(std::string(text_of(encode_registry(ours))));
    const Reply reply = co_await call(node, kExchangeMethod, request, limit);
    peer_pb::ExchangeRegistryResponse response;
    if (const Status parsed = parse(reply, response); !parsed.ok()) co_return parsed.error();
    if (response.registry().empty()) co_return std::optional<Registry>();
    const Result<Registry> newer = decode_registry(bytes_of(response.registry()));
    if (!newer.ok()) co_return newer.error().within("cannot read another node's registry");
    co_return std::optional(*newer);
  }

  Task<Status> commit(NodeId keeper, Registry next, Duration limit) override {
    peer_pb::CommitRegistryRequest request;
    request.set_registry(std::string(text_of(encode_registry(next))));
    const Reply reply = co_await call(keeper, "CommitRegistry", request, limit);
    co_return reply.outcome.status;
  }

  Task<Result<NodeReport>> report(NodeId node, ReportScope scope, Duration limit) override {
    peer_pb::GetReportRequest request;
    request.set_scope(raw(scope));
    const Reply reply = co_await call(node, "GetReport", request, limit);
    peer_pb::GetReportResponse response;
    if (const Status parsed = parse(reply, response); !parsed.ok()) co_return parsed.error();
    const std::optional<NodeReport> decoded = decode<NodeReport>(bytes_of(response.report()));
    if (!decoded) co_return Error{Errc::kProtocol, "the node's report is damaged"};
    co_return *decoded;
  }

  Task<Result<std::vector<ClusterEvent>>> events(NodeId node, EventMarks ours,
                                                 Duration limit) override {
    peer_pb::GetEventsRequest request;
    request.set_marks(std::string(text_of(encode(ours))));
    const Reply reply = co_await call(node, "GetEvents", request, limit);
    peer_pb::GetEventsResponse response;
    if (const Status parsed = parse(reply, response); !parsed.ok()) co_return parsed.error();
    auto decoded = decode<std::vector<ClusterEvent>>(bytes_of(response.events()));
    if (!decoded) co_return Error{Errc::kProtocol, "the node's events are damaged"};
    co_return std::move(*decoded);
  }

  Task<bool> is_running(NodeEntry node, Credentials credentials, Duration limit) override {
    const Channels channels = channels_to(node, mutual_tls(credentials));
    const Request request{"GetReport", {}};
    Task<Race> racing = race(thread_.loop(), calls_, channels, request, limit);
    const Race result = co_await racing;
    // The handshake is the proof, even if the node is too busy to answer.
    co_return result.answer.has_value() || std::ranges::any_of(channels, is_connected);
  }

  Task<Result<Acceptance>> join(Token token, Petition petition, Duration limit) override {
    peer_pb::JoinRequest request;
    request.set_invitation_secret(std::string(text_of(petition.invitation_secret)));
    request.set_node_secret(std::string(text_of(petition.node_secret)));
    request.set_name(petition.profile.name);
    for (const std::string& address : petition.profile.addresses) request.add_addresses(address);
    for (const std::uint32_t tier : petition.profile.tiers) request.add_tiers(tier);
    request.set_initiator_name(petition.profile.initiator_name);

    const auto tls = pinned_tls(token.authority_fingerprint);
    Channels channels;
    for (const std::string& address : token.addresses) {
      channels.push_back(connect_tls(address, tls, kAnyNodeHost, channel_arguments()));
    }
    const Request packed{"Join", request.SerializeAsString()};
    Task<Race> racing = race(thread_.loop(), calls_, channels, packed, limit);
    const Race result = co_await racing;
    if (!result.answer) {
      co_return Error{Errc::kUnreachable,
                      fmt::format("cannot reach the node that made the invitation {}; see that it "
                                  "is up and try again, or invite from another node",
                                  unanswered_at(token.addresses, result.failures).why())};
    }
    peer_pb::JoinResponse response;
    if (const Status parsed = parse(*result.answer, response); !parsed.ok()) {
      co_return parsed.error().within("the inviting node refuses");
    }
    const Result<Registry> registry = decode_registry(bytes_of(response.registry()));
    if (!registry.ok()) co_return registry.error().within("cannot read the cluster's registry");
    const Authority authority{response.authority_certificate(), response.authority_key()};
    co_return Acceptance{*registry, authority};
  }

 private:
  // From the cluster's loop. The tasks after this one run on the transport's own.
  Task<Reply> call(NodeId node, const char* method, const google::protobuf::Message& message,
                   Duration limit) {
    Request request{method, message.SerializeAsString()};
    return own_.inbox().call(thread_.loop(), ask(node, std::move(request), limit)).get();
  }

  Task<Reply> ask(NodeId node, Request request, Duration limit) {
    const std::shared_ptr<Neighbour> neighbour = find(node);
    if (!neighbour) {
      co_return Reply::unanswered(
          fmt::format("cannot reach node {} (it has no known address)", raw(node)));
    }
    Task<Reply> calling = call_on(*neighbour, std::move(request), limit);
    Reply reply = co_await calling;
    const std::string& name = neighbour->node().profile.name;
    Status& status = reply.outcome.status;
    if (status.ok()) {
      incompatible_.erase(node);
    } else if (!reply.outcome.answered) {
      status = Error{Errc::kUnreachable, fmt::format("cannot reach node {} {}", name, reply.why())};
    } else {
      status = status.error().within(fmt::format("node {} refuses", name));
      if (status.is(Errc::kUnsupported) && incompatible_.insert(node).second) {
        log::error("{}", reply.why());
      }
    }
    co_return reply;
  }

  // A removed node's pulses are refused, so it has no line on which to learn that it was removed.
  Task<Reply> call_on(Neighbour& neighbour, Request request, Duration limit) {
    const TimePoint deadline = own_.loop().now() + limit;
    std::optional<Request> again;
    if (request.method == kExchangeMethod) again = request;
    Task<Reply> calling = neighbour.call(std::move(request), limit);
    Reply reply = co_await calling;
    if (!again || !reply.outcome.status.is(Errc::kAccessDenied)) co_return reply;
    Task<Race> racing = race(own_.loop(), calls_, channels_to(neighbour.node(), tls_),
                             std::move(*again), deadline - own_.loop().now());
    const Race result = co_await racing;
    co_return result.answer.value_or(reply);
  }

  Task<> place(std::shared_ptr<Stream> stream, NodeId node, Uuid volume, Lane lane) {
    const std::shared_ptr<Neighbour> neighbour = find(node);
    if (neighbour) {
      co_await neighbour->place(stream, volume, lane);
    } else {
      stream->end();
    }
  }

  Task<> follow(std::vector<NodeEntry> nodes) {
    Neighbours former = std::exchange(neighbours_, {});
    for (const NodeEntry& node : nodes) {
      if (node.identity == self_) continue;
      const auto old = former.find(node.id);
      if (old != former.end() && old->second->node().identity == node.identity &&
          old->second->node().profile == node.profile) {
        neighbours_.insert(former.extract(old));
      } else {
        neighbours_[node.id] =
            std::make_shared<Neighbour>(own_.loop(), calls_, dialler_, node, tls_);
        running_.spawn(keep(neighbours_[node.id]));
      }
    }
    for (const auto& [id, neighbour] : former) neighbour->stop();
    co_return;
  }

  static Task<> keep(std::shared_ptr<Neighbour> neighbour) { co_await neighbour->run(); }

  Task<> watch_callers() {
    while (!stopping_.is_set()) {
      callers_.count_silence();
      co_await stopping_.wait_for(kPulseInterval);
    }
  }

  Task<> stop() {
    stopping_.set();
    for (const auto& [id, neighbour] : std::exchange(neighbours_, {})) neighbour->stop();
    co_await running_.drain();
  }

  [[nodiscard]] std::shared_ptr<Neighbour> find(NodeId node) const {
    const auto found = neighbours_.find(node);
    return found == neighbours_.end() ? nullptr : found->second;
  }

  using Neighbours = std::map<NodeId, std::shared_ptr<Neighbour>>;

  LoopThread& thread_;
  LoopThread own_;  // Outlives the handlers of `calls_`, which post to it.
  CallQueue calls_;
  Dialler dialler_;
  Callers callers_;
  Cluster* administered_ = nullptr;
  std::mutex server_mutex_;  // The cluster's loop runs on while another thread stops the server.
  std::unique_ptr<PeerServer> server_;
  // Set by open(), and then only read.
  std::shared_ptr<grpc::ChannelCredentials> tls_;
  std::optional<Uuid> self_;
  // For the transport's own loop.
  Event stopping_;
  Gate running_{own_.loop()};
  Neighbours neighbours_;
  std::set<NodeId> incompatible_;  // The nodes whose incompatibility has been logged.
};

}  // namespace

std::unique_ptr<GrpcNetwork> GrpcNetwork::make(LoopThread& cluster_thread) {
  capture_grpc_log();
  // Debian's Abseil keeps a graph of the order of all locks, at a cost to every message.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  return std::make_unique<Transport>(cluster_thread);
}

}  // namespace covol::rpc
