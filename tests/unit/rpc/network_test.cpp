#include <grpcpp/generic/generic_stub.h>

#include "covol/peer/v1/peer.pb.h"
#include "rpc/callers.h"
#include "rpc/client/calls.h"
#include "rpc/preference.h"
#include "rpc/stream.h"
#include "rpc/unary.h"
#include "unit/rpc/echo_node.h"

namespace covol::test {
namespace {

struct Pair {
  Pair() { caller.network->set_nodes({callee->entry}); }

  std::unique_ptr<Channel> dial(const Uuid& volume = kVolume) {
    return caller.dial(NodeId{1}, volume, Lane::kRequests);
  }
  // The frames that come back, until all have or the channel ends.
  std::vector<Bytes> echo(Channel& channel, std::vector<Bytes> frames) {
    return run_on(caller.thread, send_and_receive(channel, std::move(frames)));
  }
  bool works(Channel& channel) { return echo(channel, {Bytes(1)}).size() == 1; }
  Result<Candidacy> nominate() {
    return run_on(caller.thread, caller.network->nominate(NodeId{1}, kVolume, kPatience / 2));
  }

  struct Call {
    std::string body;
    std::string protocol = std::to_string(kProtocolVersion);
    bool compressed = false;
  };

  // How a call with one message ends, for a caller with this certificate or none.
  grpc::Status call_as(Credentials credentials, const std::string& method) {
    return call_as(std::move(credentials), method, Call());
  }
  grpc::Status call_as(Credentials credentials, const std::string& method, const Call& given) {
    credentials.authority = authority.certificate;
    grpc::GenericStub stub(rpc::connect_tls(callee->entry.profile.addresses[0],
                                            rpc::mutual_tls(credentials), kAnyNodeHost,
                                            rpc::channel_arguments()));
    grpc::ClientContext context;
    context.AddMetadata("covol-protocol", given.protocol);
    if (given.compressed) context.set_compression_algorithm(GRPC_COMPRESS_GZIP);
    rpc::set_limit(context, kPatience);
    const grpc::Slice body(given.body);
    grpc::ByteBuffer response;
    grpc::CompletionQueue queue;
    grpc::Status status;
    const auto call = stub.PrepareUnaryCall(&context, method, {&body, 1}, &queue);
    call->StartCall();
    call->Finish(&response, &status, this);
    void* tag = nullptr;
    bool ok = false;
    queue.Next(&tag, &ok);
    return status;
  }

  Authority authority = value_of(make_authority(random_uuid()));
  EchoNode caller{authority, 0};
  std::optional<EchoNode> callee{std::in_place, authority, 1};
};

TEST_CASE_METHOD(Pair, "frames of any size arrive whole, once and in order, from a known caller") {
  std::vector<Bytes> frames;
  for (std::size_t i = 0; i < 3000; ++i) frames.emplace_back(i * i % 2011, std::byte(i % 251));
  frames.insert(frames.begin() + 1000, Bytes(kMaxFrameBytes, std::byte{7}));
  const bool same = echo(*dial(), frames) == frames;
  CHECK(same);
  CHECK(callee->last_caller == caller.entry.identity);
}

TEST_CASE_METHOD(Pair, "closing or destroying a channel ends it at both ends") {
  std::unique_ptr<Channel> channel = dial();
  REQUIRE(works(*channel));
  SECTION("closed by the caller") {
    channel->close();
    CHECK_FALSE(works(*channel));
  }
  SECTION("destroyed by the caller") { channel.reset(); }
  SECTION("destroyed by the callee") { CHECK(echo(*channel, {kHangUp}).empty()); }
  callee->channels_ended.wait(0);
  CHECK(callee->channels_ended == 1);
}

TEST_CASE_METHOD(Pair, "channels that are dropped at once leave the connection usable") {
  for (int i = 0; i < 200; ++i) dial()->send(Bytes(100));
  CHECK(works(*dial()));
}

TEST_CASE_METHOD(Pair, "a channel to an unknown volume or node ends") {
  CHECK_FALSE(works(*dial(random_uuid())));
  CHECK_FALSE(works(*caller.dial(NodeId{9}, kVolume, Lane::kRequests)));
}

TEST_CASE_METHOD(Pair,
                 "a node that stops ends its channels, and is reached again once it is back") {
  const std::unique_ptr<Channel> channel = dial();
  REQUIRE(works(*channel));
  const NodeEntry entry = callee->entry;
  callee.reset();
  CHECK_FALSE(works(*channel));
  CHECK_FALSE(works(*dial()));
  const auto report =
      run_on(caller.thread, caller.network->report(NodeId{1}, ReportScope::kStates, kPatience / 2));
  CHECK(contains(outcome(report), "cannot reach node node1"));
  CHECK(contains(outcome(report), "connection refused"));

  callee.emplace(authority, entry);
  CHECK(works(*dial()));
}

TEST_CASE_METHOD(Pair, "a node counts as refusing from when it stops until it is back") {
  const NodeEntry entry = callee->entry;
  for (int round = 0; round < 3; ++round) {
    CHECK(value_of(nominate()).volumes_owned == 7);
    callee.reset();
    const Candidacy gone = value_of(nominate());
    CHECK((gone.refused && gone.node == NodeId{1} && !gone.eligible));
    callee.emplace(authority, entry);
  }
}

TEST_CASE_METHOD(Pair, "a reader that falls behind holds its sender back, and loses nothing") {
  const std::unique_ptr<Channel> channel = dial();
  channel->send(kStall);
  std::vector<Bytes> frames(32, Bytes(kMiB, std::byte{1}));
  for (const Bytes& frame : frames) channel->send(frame);
  CHECK(works(*dial()));
  callee->resume();
  frames.insert(frames.begin(), kStall);
  const bool same = echo(*channel, std::vector<Bytes>(frames.size())) == frames;
  CHECK(same);
}

TEST_CASE_METHOD(Pair, "a channel whose other end reads nothing ends before it fills the memory") {
  const std::unique_ptr<Channel> channel = dial();
  channel->send(kStall);
  const std::unique_ptr<Channel> other = dial();
  const Bytes frame(kMiB);
  for (std::size_t sent = 0; sent < 2 * rpc::kMaxUnsentBytes; sent += frame.size()) {
    channel->send(frame);
    // This keeps the sender from outrunning a wire that would take it all.
    REQUIRE(echo(*other, {frame}).size() == 1);
  }
  CHECK_FALSE(works(*channel));
}

TEST_CASE("the called node ends the streams of a line whose pulses have stopped, and no others") {
  const auto heard = std::make_shared<rpc::Stream>();
  const auto silent = std::make_shared<rpc::Stream>();
  rpc::Callers callers;
  callers.adopt(1, heard, random_uuid());
  callers.adopt(2, silent, random_uuid());
  for (int interval = 0; interval * rpc::kPulseInterval < std::chrono::seconds(2); ++interval) {
    if (interval <= rpc::kSilentIntervals) CHECK_FALSE(silent->has_ended());
    callers.hear(1);
    callers.count_silence();
  }
  CHECK(silent->has_ended());
  CHECK_FALSE(heard->has_ended());
}

TEST_CASE_METHOD(Pair, "a node is reached at its second address when the first is dead") {
  NodeEntry entry = callee->entry;
  entry.profile.addresses.insert(entry.profile.addresses.begin(), unused_address());
  caller.network->set_nodes({entry});
  SECTION("by a channel") { CHECK(works(*dial())); }
  SECTION("by a call") {
    const Candidacy answer = value_of(nominate());
    CHECK((answer.node == NodeId{1} && answer.eligible && answer.volumes_owned == 7));
  }
}

TEST_CASE_METHOD(Pair, "a node's refusal reaches the caller with its code and message") {
  const auto report =
      run_on(caller.thread, caller.network->report(NodeId{1}, ReportScope::kStates, kPatience / 2));
  CHECK(report.is(Errc::kConflict));
  CHECK(contains(outcome(report), "node node1 refuses: not today"));
}

TEST_CASE_METHOD(Pair, "nothing is sent to a server that is not the node that was meant") {
  NodeEntry entry = callee->entry;
  callee.reset();
  std::string cause;
  SECTION("another node of the cluster") {
    entry.identity = random_uuid();
    callee.emplace(authority, entry);
    cause = "another node answers there";
  }
  SECTION("a node of another cluster") {
    callee.emplace(value_of(make_authority(random_uuid())), entry);
    cause = "does not have this cluster's certificate";
  }
  const std::string refusal = outcome(nominate());
  CAPTURE(refusal);
  CHECK(contains(refusal, cause));
  CHECK_FALSE(works(*dial()));
  CHECK(callee->requests == 0);
}

TEST_CASE_METHOD(Pair, "a joiner sends its secret only to the cluster that its token describes") {
  const bool genuine = GENERATE(true, false);
  const Authority expected = genuine ? authority : value_of(make_authority(random_uuid()));
  const Token token{callee->entry.profile.addresses, fingerprint_of(expected.certificate), {}};
  const std::string answer =
      outcome(run_on(caller.thread, caller.network->join(token, {}, kPatience / 2)));
  CAPTURE(answer);
  CHECK(contains(answer, genuine ? "not today" : "does not have this cluster's certificate"));
  CHECK(callee->requests == (genuine ? 1 : 0));
}

TEST_CASE_METHOD(Pair, "without a certificate, only Join can be called") {
  for (const char* method : {"/covol.peer.v1.Peer/Nominate", "/covol.peer.v1.Peer/Pulse",
                             "/covol.peer.v1.Peer/ExchangeRegistry",
                             "/covol.peer.v1.Peer/CommitRegistry", "/covol.peer.v1.Peer/GetReport",
                             "/covol.admin.v1.Admin/GetStatus", "/grpc.health.v1.Health/Check",
                             "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"}) {
    CAPTURE(method);
    CHECK(call_as({}, method).error_code() == grpc::UNAUTHENTICATED);
  }
  CHECK(callee->requests == 0);
  CHECK(call_as({}, "/covol.peer.v1.Peer/Join").error_message() == "not today");
}

TEST_CASE_METHOD(Pair, "a certificate opens only its own API, and only in its own cluster") {
  const std::string nominate = "/covol.peer.v1.Peer/Nominate";
  const std::string health = "/grpc.health.v1.Health/Check";
  const WallTime now = std::chrono::system_clock::now();
  const auto administrator = [&](WallTime expires) {
    return value_of(issue_administrator_credentials(authority, "a", expires));
  };
  const Authority foreign = value_of(make_authority(random_uuid()));
  const Credentials node = value_of(issue_node_credentials(authority, random_uuid()));

  CHECK(call_as(administrator(now + 2 * kPatience), health).ok());
  CHECK_FALSE(call_as(administrator(now - kPatience), health).ok());
  CHECK(call_as(administrator(now + 2 * kPatience), nominate).error_code() ==
        grpc::PERMISSION_DENIED);
  CHECK_FALSE(call_as(value_of(issue_node_credentials(foreign, random_uuid())), nominate).ok());
  CHECK(call_as(node, "/covol.admin.v1.Admin/GetStatus").error_code() == grpc::PERMISSION_DENIED);
  CHECK(callee->requests == 0);
  CHECK(call_as(node, nominate).ok());
}

TEST_CASE_METHOD(Pair, "a removed node can only exchange the registry, and join") {
  const Uuid identity = random_uuid();
  const Credentials removed = value_of(issue_node_credentials(authority, identity));
  callee->network->set_refusals({.nodes = {identity}});
  const auto& service = *peer::v1::PulseRequest::descriptor()->file()->FindServiceByName("Peer");
  std::set<std::string> let_through;
  for (int index = 0; index < service.method_count(); ++index) {
    const std::string& method = service.method(index)->name();
    const grpc::Status status = call_as(removed, "/covol.peer.v1.Peer/" + method);
    if (!contains(status.error_message(), "has been removed")) let_through.insert(method);
  }
  CHECK(let_through == std::set<std::string>{"ExchangeRegistry", "Join"});
  CHECK(call_as(removed, "/grpc.health.v1.Health/Check").error_code() == grpc::PERMISSION_DENIED);
  CHECK(works(*dial()));
}

TEST_CASE_METHOD(Pair, "removal ends a node's open channels, and leaves it a way to learn of it") {
  const std::unique_ptr<Channel> channel = dial();
  REQUIRE(works(*channel));
  callee->network->set_refusals({.nodes = {caller.entry.identity}});
  CHECK_FALSE(works(*channel));
  CHECK_FALSE(works(*dial()));
  CHECK(contains(outcome(nominate()), "has been removed"));

  // As after a restart: no pulse has ever been answered.
  caller.network->set_nodes({});
  caller.network->set_nodes({callee->entry});
  const auto exchanged =
      run_on(caller.thread, caller.network->exchange(NodeId{1}, {.name = "lab"}, kPatience / 2));
  CHECK(contains(outcome(exchanged), "not today"));
}

TEST_CASE_METHOD(Pair,
                 "a peer with another protocol version is refused, with both versions named") {
  const Credentials node = value_of(issue_node_credentials(authority, random_uuid()));
  const grpc::Status refusal = call_as(node, "/covol.peer.v1.Peer/Nominate", {.protocol = "99"});
  CHECK(refusal.error_code() == grpc::FAILED_PRECONDITION);
  CHECK(contains(refusal.error_message(), fmt::format("version {}", kProtocolVersion)));
  CHECK(contains(refusal.error_message(), "99"));
  CHECK(callee->requests == 0);
}

// A message whose first field has that many bytes.
std::string message_of(std::size_t size_bytes) {
  peer::v1::CommitRegistryRequest message;
  message.set_registry(std::string(size_bytes, 'x'));
  return message.SerializeAsString();
}

TEST_CASE_METHOD(Pair, "a bad call gets an error, reaches no handler and disturbs no channel") {
  const std::unique_ptr<Channel> channel = dial();
  REQUIRE(works(*channel));
  const int requests_before = callee->requests;
  const Credentials node = value_of(issue_node_credentials(authority, random_uuid()));
  const auto call = [&](const std::string& method, const Call& given) {
    return call_as(method == "Join" ? Credentials() : node, "/covol.peer.v1.Peer/" + method, given);
  };

  for (const char* method : {"Pulse", "Nominate", "ExchangeRegistry", "CommitRegistry", "GetReport",
                             "GetEvents", "Join"}) {
    CAPTURE(method);
    CHECK_FALSE(call(method, {"\x0a\x7f"}).ok());
    CHECK(call(method, {.body = message_of(kKiB), .compressed = true}).error_code() ==
          grpc::UNIMPLEMENTED);
  }
  for (const char* method : {"ExchangeRegistry", "CommitRegistry", "GetEvents"}) {
    CAPTURE(method);
    CHECK(contains(call(method, {message_of(100)}).error_message(), "damaged"));
    CHECK(contains(call(method, {message_of(8 * kMiB + 1)}).error_message(), "at most 8 MiB"));
  }
  CHECK(contains(call("Join", {message_of(64 * kKiB)}).error_message(), "at most 64 KiB"));
  CHECK_FALSE(call("Join", {message_of(rpc::kMaxPeerMessageBytes)}).ok());
  CHECK(call("Unheard", {}).error_code() == grpc::UNIMPLEMENTED);
  CHECK(callee->requests == requests_before);

  CHECK(works(*channel));
  CHECK(nominate().ok());
  CHECK(call("Join", {}).error_message() == "not today");
}

}  // namespace
}  // namespace covol::test
