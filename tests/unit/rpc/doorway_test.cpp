// Streams that are opened without a line, which would refuse the same callers earlier.
#include "rpc/doorway.h"

#include <poll.h>
#include <sys/resource.h>

#include "rpc/dialler.h"
#include "unit/rpc/echo_node.h"

namespace covol::test {
namespace {

Task<bool> echoes_on(EventLoop& loop, std::shared_ptr<rpc::Stream> stream, Bytes frame) {
  const std::unique_ptr<Channel> channel = stream->channel()(loop);
  channel->send(std::move(frame));
  const std::optional<Bytes> reply = co_await channel->receive();
  co_return reply.has_value();
}

struct Doorstep {
  bool gets_echo(Credentials credentials, Bytes frame = Bytes(1)) {
    credentials.authority = trusted.certificate;
    rpc::Dialler dialler;
    dialler.use(value_of(net::make_tls_context(credentials, net::Admits::kNodes)));
    const auto stream = std::make_shared<rpc::Stream>();
    dialler.open(stream, address, expected, greeting);
    return run_on(thread, echoes_on(thread.loop(), stream, std::move(frame)));
  }

  UniqueFd connect() {
    const auto endpoints = value_of(resolve_address(address, false));
    UniqueFd socket = net::start_connecting(endpoints.front());
    REQUIRE(turns(socket, POLLOUT, kPatience));
    return socket;
  }

  static bool turns(const UniqueFd& socket, short events, Duration limit) {
    pollfd watched{.fd = socket.get(), .events = events};
    return ::poll(&watched, 1, static_cast<int>(limit / std::chrono::milliseconds(1))) == 1;
  }

  Authority authority = value_of(make_authority(random_uuid()));
  Authority foreign = value_of(make_authority(random_uuid()));
  Authority trusted = authority;
  Uuid identity = random_uuid();
  Credentials node = value_of(issue_node_credentials(authority, identity));
  EchoNode callee{authority, 1};
  std::string address = callee.entry.profile.addresses[0];
  Uuid expected = callee.entry.identity;
  rpc::Greeting greeting{kProtocolVersion, kVolume, Lane::kRequests, 1};
  LoopThread thread;
};

TEST_CASE_METHOD(Doorstep, "a stream is only for a node of the cluster that greets properly") {
  REQUIRE(gets_echo(node));
  const WallTime later = std::chrono::system_clock::now() + kPatience;
  SECTION("an administrator") {
    node = value_of(issue_administrator_credentials(authority, "ann", later));
  }
  SECTION("an NBD server") { node = value_of(issue_export_credentials(authority, {"127.0.0.1"})); }
  SECTION("a node of another cluster") {
    node = value_of(issue_node_credentials(foreign, identity));
  }
  SECTION("a removed node") { callee.network->set_refusals({.nodes = {identity}}); }
  SECTION("another protocol") { ++greeting.protocol; }
  SECTION("an unknown lane") { greeting.lane = static_cast<Lane>(kLanes); }
  SECTION("the caller meant another node") { expected = random_uuid(); }
  SECTION("the caller trusts another authority") { trusted = foreign; }
  CHECK_FALSE(gets_echo(node));
  CHECK(callee.requests == 1);
}

TEST_CASE_METHOD(Doorstep, "a stream reaches a node that is known by a host name") {
  const std::string vacant = unused_address();
  address = "localhost" + vacant.substr(vacant.rfind(':'));
  const EchoNode named(authority, {NodeId{2}, expected, {"named", {address}, ""}});
  CHECK(gets_echo(node));
}

TEST_CASE_METHOD(Doorstep, "a frame that is too long ends its stream") {
  CHECK_FALSE(gets_echo(node, Bytes(kMaxFrameBytes + 1)));
}

TEST_CASE_METHOD(Doorstep, "callers that say nothing, or nonsense, keep no node out") {
  rlimit files{};
  REQUIRE(::getrlimit(RLIMIT_NOFILE, &files) == 0);
  files.rlim_cur = files.rlim_max;
  REQUIRE(::setrlimit(RLIMIT_NOFILE, &files) == 0);
  std::vector<UniqueFd> silent(rpc::kMaxStrangers + 1);
  for (UniqueFd& socket : silent) socket = connect();
  CHECK(turns(silent.front(), POLLIN, rpc::kGreetingLimit / 2));
  CHECK_FALSE(turns(silent.back(), POLLIN, {}));

  const UniqueFd babbler = connect();
  const std::string nonsense(100, static_cast<char>(rpc::kStreamMark));
  REQUIRE(::send(babbler.get(), nonsense.data(), nonsense.size(), 0) == 100);
  CHECK(turns(babbler, POLLRDHUP, rpc::kGreetingLimit / 2));
  CHECK(gets_echo(node));
}

}  // namespace
}  // namespace covol::test
