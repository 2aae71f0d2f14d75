#include "rpc/peer_server.h"

#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>

#include "base/codec.h"
#include "base/log.h"
#include "base/text.h"
#include "covol/peer/v1/peer.grpc.pb.h"
#include "net/tcp.h"
#include "rpc/admin_service.h"
#include "rpc/callers.h"
#include "rpc/client/calls.h"
#include "rpc/doorway.h"
#include "rpc/gatekeeper.h"
#include "rpc/serving.h"
#include "rpc/unary.h"
#include "security/secrets.h"

namespace covol::rpc {
namespace {

namespace peer_pb = peer::v1;
using grpc::ServerContext;

constexpr Duration kHandlerLimit = std::chrono::seconds(25);
// Of a registry or of event marks, which take many times that when they are decoded.
constexpr std::size_t kMaxRecordBytes = 8 * kMiB;
constexpr std::size_t kMaxJoinsAtOnce = kMaxNodes;

// The gate has let only nodes through. No node has the zero identity.
Uuid caller_of(const ServerContext& context) {
  const std::optional<Principal> caller = principal_of(certificate_in(*context.auth_context()));
  return caller.value_or(Principal{}).node.value_or(Uuid{});
}

Bytes to_bytes(std::string_view text) { return {bytes_of(text).begin(), bytes_of(text).end()}; }
std::string to_text(const Bytes& bytes) { return std::string(text_of(bytes)); }

struct PulseCall {
  ServerContext context;
  peer_pb::PulseRequest request;
  grpc::ServerAsyncResponseWriter<peer_pb::PulseResponse> responder{&context};
};

struct JoinCall {
  ServerContext context;
  grpc::ByteBuffer request;
  grpc::ServerAsyncResponseWriter<grpc::ByteBuffer> responder{&context};
};

Result<Petition> petition_in(grpc::ByteBuffer& message) {
  const Status fits = check_request_size(message.Length(), kMaxRequestBytes);
  if (!fits.ok()) return fits.error();
  peer_pb::JoinRequest request;
  if (!grpc::SerializationTraits<peer_pb::JoinRequest>::Deserialize(&message, &request).ok()) {
    return Error{Errc::kProtocol, "the request is damaged"};
  }
  return Petition{to_bytes(request.invitation_secret()),
                  to_bytes(request.node_secret()),
                  {request.name(),
                   {request.addresses().begin(), request.addresses().end()},
                   request.initiator_name(),
                   {request.tiers().begin(), request.tiers().end()}}};
}

void finish(JoinCall& call, const Result<Acceptance>& acceptance, void* tag) {
  if (!acceptance.ok()) {
    call.responder.FinishWithError(fail(call.context, acceptance.error()), tag);
    return;
  }
  peer_pb::JoinResponse response;
  response.set_registry(to_text(encode_registry(acceptance->registry)));
  response.set_authority_certificate(acceptance->authority.certificate);
  response.set_authority_key(acceptance->authority.key);
  const grpc::Slice body(response.SerializeAsString());
  call.responder.Finish({&body, 1}, grpc::Status::OK, tag);
}

// The tag's handler keeps the call alive.
Task<> answer_join(Task<Result<Acceptance>> admitting, JoinCall& call, void* tag) {
  const Result<Acceptance> acceptance = co_await admitting;
  finish(call, acceptance, tag);
}

Result<Registry> registry_in(const std::string& field) {
  const Status fits = check_request_size(field.size(), kMaxRecordBytes);
  if (!fits.ok()) return fits.error();
  Result<Registry> registry = decode_registry(bytes_of(field));
  if (!registry.ok()) return registry.error().within("cannot read the registry");
  return registry;
}

// Pulses are served by a CallQueue. So is Join, which anybody may call: it must cost
// no thread, and be measured before it is parsed. The other calls are few, and get a thread each.
class PeerService final : public peer_pb::Peer::WithRawMethod_Join<
                              peer_pb::Peer::WithAsyncMethod_Pulse<peer_pb::Peer::Service>> {
 public:
  PeerService(Inbox& inbox, PeerHandler& handler, Callers& callers)
      : inbox_(inbox), handler_(handler), callers_(callers) {}

  // Goes on until the server is shut down.
  void answer_pulses(CallQueue& calls, grpc::ServerCompletionQueue& queue) {
    const auto pulse = std::make_shared<PulseCall>();
    RequestPulse(&pulse->context, &pulse->request, &pulse->responder, &queue, &queue,
                 calls.then([this, pulse, &calls, &queue](bool ok) {
                   if (!ok) return;
                   answer_pulses(calls, queue);
                   callers_.hear(pulse->request.line());
                   pulse->responder.Finish({}, grpc::Status::OK, calls.then([pulse](bool) {}));
                 }));
  }

  // Likewise.
  void answer_joins(CallQueue& calls, grpc::ServerCompletionQueue& queue) {
    const auto join = std::make_shared<JoinCall>();
    RequestJoin(&join->context, &join->request, &join->responder, &queue, &queue,
                calls.then([this, join, &calls, &queue](bool ok) {
                  if (!ok) return;
                  answer_joins(calls, queue);
                  admit(join, calls);
                }));
  }

  grpc::Status Nominate(ServerContext* context, const peer_pb::NominateRequest* request,
                        peer_pb::NominateResponse* response) override {
    const Uuid volume = Uuid::parse(request->volume()).value_or(Uuid{});
    const Result<Candidacy> answer = run(handler_.nominate(caller_of(*context), volume));
    if (!answer.ok()) return fail(*context, answer.error());
    response->set_candidacy(std::string(text_of(encode(*answer))));
    return grpc::Status::OK;
  }

  grpc::Status ExchangeRegistry(ServerContext* context,
                                const peer_pb::ExchangeRegistryRequest* request,
                                peer_pb::ExchangeRegistryResponse* response) override {
    const Result<Registry> theirs = registry_in(request->registry());
    if (!theirs.ok()) return fail(*context, theirs.error());
    const auto answer = run(handler_.exchange(caller_of(*context), *theirs));
    if (!answer.ok()) return fail(*context, answer.error());
    if (const std::optional<Registry>& newer = *answer) {
      response->set_registry(to_text(encode_registry(*newer)));
    }
    return grpc::Status::OK;
  }

  grpc::Status CommitRegistry(ServerContext* context, const peer_pb::CommitRegistryRequest* request,
                              peer_pb::CommitRegistryResponse*) override {
    const Result<Registry> next = registry_in(request->registry());
    if (!next.ok()) return fail(*context, next.error());
    const Status committed = run(handler_.commit(caller_of(*context), *next));
    return committed.ok() ? grpc::Status::OK : fail(*context, committed.error());
  }

  grpc::Status GetReport(ServerContext* context, const peer_pb::GetReportRequest* request,
                         peer_pb::GetReportResponse* response) override {
    const auto scope = static_cast<ReportScope>(request->scope());
    const Result<NodeReport> report = run(handler_.report(caller_of(*context), scope));
    if (!report.ok()) return fail(*context, report.error());
    response->set_report(to_text(encode(*report)));
    return grpc::Status::OK;
  }

  grpc::Status GetEvents(ServerContext* context, const peer_pb::GetEventsRequest* request,
                         peer_pb::GetEventsResponse* response) override {
    const Status fits = check_request_size(request->marks().size(), kMaxRecordBytes);
    if (!fits.ok()) return fail(*context, fits.error());
    const std::optional<EventMarks> theirs = decode<EventMarks>(bytes_of(request->marks()));
    if (!theirs) return fail(*context, {Errc::kProtocol, "the request is damaged"});
    const auto events = run(handler_.events(caller_of(*context), *theirs));
    if (!events.ok()) return fail(*context, events.error());
    response->set_events(to_text(encode(*events)));
    return grpc::Status::OK;
  }

 private:
  template <typename R>
  R run(Task<R> task) {
    return await_result(inbox_, std::move(task), kHandlerLimit);
  }

  void admit(const std::shared_ptr<JoinCall>& join, CallQueue& calls) {
    void* tag = calls.then([this, join](bool) { --joins_; });
    Result<Petition> petition = petition_in(join->request);
    join->request.Clear();
    if (++joins_ > kMaxJoinsAtOnce) {
      petition = Error{Errc::kRefused, "too many nodes are joining at once; try again"};
    }
    if (petition.ok()) {
      inbox_.submit(answer_join(handler_.admit(std::move(*petition)), *join, tag));
    } else {
      finish(*join, petition.error(), tag);
    }
  }

  Inbox& inbox_;
  PeerHandler& handler_;
  Callers& callers_;
  std::size_t joins_ = 0;  // Belongs to the queue's thread.
};

std::shared_ptr<grpc::ServerCredentials> server_tls(const Credentials& credentials,
                                                    const std::shared_ptr<Gatekeeper>& gatekeeper) {
  // A joiner has no certificate yet; the gatekeeper does the rest.
  grpc::SslServerCredentialsOptions options(GRPC_SSL_REQUEST_CLIENT_CERTIFICATE_AND_VERIFY);
  options.pem_root_certs = credentials.authority;
  // With the authority's certificate, which a joiner knows only by its fingerprint.
  options.pem_key_cert_pairs = {{credentials.key, credentials.certificate + credentials.authority}};
  std::shared_ptr<grpc::ServerCredentials> tls = grpc::SslServerCredentials(options);
  tls->SetAuthMetadataProcessor(gatekeeper);
  return tls;
}

Task<> log_refusal(Task<Status> accepting) {
  const Status accepted = co_await accepting;
  if (!accepted.ok()) log::debug("refused a channel: {}", accepted.error().message);
}

class GrpcPeerServer final : public PeerServer, Doorway::Guests {
 public:
  GrpcPeerServer(Inbox& inbox, PeerHandler& handler, Callers& callers, Cluster* administered)
      : inbox_(inbox),
        handler_(handler),
        callers_(callers),
        peers_(inbox, handler, callers),
        admin_(administered != nullptr ? make_admin_service(*administered) : nullptr) {}

  ~GrpcPeerServer() override {
    if (!server_) return;
    doorway_.reset();
    callers_.dismiss();
    shut_down(*server_);
    calls_->stop();
  }

  void set_refusals(const Refusals& refusals) override {
    gatekeeper_->set_refusals(refusals);
    callers_.refuse(refusals.nodes);
  }

  Status listen(const Credentials& credentials, const std::vector<std::string>& addresses) {
    const Result<net::TlsContext> streams = net::make_tls_context(credentials, net::Admits::kNodes);
    if (!streams.ok()) return streams.error();
    std::vector<UniqueFd> listeners;
    for (const std::string& address : addresses) {
      Result<std::vector<UniqueFd>> sockets = net::listen_on_address(address);
      if (!sockets.ok()) {
        return Error{
            Errc::kRefused,
            sockets.error().message +
                "; cluster.addresses must be this host's, and not used by another program"};
      }
      std::ranges::move(*sockets, std::back_inserter(listeners));
    }
    const std::unique_ptr<grpc::ServerBuilder> builder = make_server_builder();
    acceptor_ = builder->experimental().AddExternalConnectionAcceptor(
        grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD,
        server_tls(credentials, gatekeeper_));
    builder->AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kPingIntervalMs);
    builder->AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kPingTimeoutMs);
    builder->SetMaxReceiveMessageSize(kMaxPeerMessageBytes);
    builder->RegisterService(&peers_);
    if (admin_) builder->RegisterService(admin_.get());
    std::unique_ptr<grpc::ServerCompletionQueue> owned = builder->AddCompletionQueue();
    grpc::ServerCompletionQueue& queue = *owned;
    server_ = builder->BuildAndStart();
    calls_.emplace(std::move(owned));
    if (!server_) return Error{Errc::kIo, "cannot start the server for other nodes"};
    peers_.answer_pulses(*calls_, queue);
    peers_.answer_joins(*calls_, queue);
    Doorway::Guests& guests = *this;
    doorway_.emplace(std::move(listeners), *streams, guests);
    return {};
  }

 private:
  void take_call(UniqueFd socket) override {
    grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters connection;
    connection.fd = socket.release();
    acceptor_->HandleNewConnection(&connection);
  }

  void take_stream(const std::shared_ptr<Stream>& stream, const Uuid& caller,
                   const Greeting& greeting) override {
    callers_.adopt(greeting.line, stream, caller);
    if (stream->has_ended()) return;
    inbox_.submit(
        log_refusal(handler_.accept(caller, greeting.volume, greeting.lane, stream->channel())));
  }

  Inbox& inbox_;
  PeerHandler& handler_;
  Callers& callers_;
  const std::shared_ptr<Gatekeeper> gatekeeper_ = Gatekeeper::make();
  PeerService peers_;
  std::unique_ptr<grpc::Service> admin_;
  std::optional<CallQueue> calls_;
  std::unique_ptr<grpc::Server> server_;
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> acceptor_;
  std::optional<Doorway> doorway_;
};

}  // namespace

Result<std::unique_ptr<PeerServer>> PeerServer::start(const Credentials& credentials,
                                                      const std::vector<std::string>& addresses,
                                                      Inbox& inbox, PeerHandler& handler,
                                                      Callers& callers, Cluster* administered) {
  auto server = std::make_unique<GrpcPeerServer>(inbox, handler, callers, administered);
  if (const Status listening = server->listen(credentials, addresses); !listening.ok())
    return listening.error();
  return {std::move(server)};
}

}  // namespace covol::rpc
