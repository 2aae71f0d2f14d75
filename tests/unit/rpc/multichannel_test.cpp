#include "unit/rpc/cable.h"
#include "unit/rpc/echo_node.h"

namespace covol::test {
namespace {

using namespace std::chrono_literals;

const Bytes kFrame(256 * kKiB);

Lane data_lane(std::size_t number) { return static_cast<Lane>(raw(Lane::kFirstData) + number); }

Task<bool> await_end(Channel& channel) {
  const std::optional<Bytes> frame = co_await channel.receive();
  co_return !frame;
}

struct TwoNetworks {
  void connect(std::vector<std::uint32_t> tiers) {
    NodeEntry entry = callee.entry;
    entry.profile.addresses = {cables[0].address, cables[1].address};
    entry.profile.tiers = std::move(tiers);
    caller.network->set_nodes({entry});
  }

  std::unique_ptr<Channel> dial(Lane lane) { return caller.dial(NodeId{1}, kVolume, lane); }
  Result<Candidacy> nominate(Duration limit = kPatience / 2) {
    return run_on(caller.thread, caller.network->nominate(NodeId{1}, kVolume, limit));
  }
  bool echoes(Channel& channel, const Bytes& frame) {
    return !run_on(caller.thread, send_and_receive(channel, {frame})).empty();
  }
  bool ends(Channel& channel) { return run_on(caller.thread, await_end(channel)); }

  // The number of the cable that carries the channel, or -1 if the channel has ended.
  int cable_of(Channel& channel) {
    const std::size_t before_bytes = cables[0].carried_bytes;
    if (!echoes(channel, kFrame)) return -1;
    return cables[0].carried_bytes - before_bytes > kFrame.size() ? 0 : 1;
  }

  // Dials again whenever the channel ends, as its users do, until it is on that cable. On a busy
  // machine it may start on the other, if that connects first.
  std::unique_ptr<Channel> settle(Lane lane, int cable, std::unique_ptr<Channel> channel = {}) {
    if (!channel) channel = dial(lane);
    for (int moves = 0; cable_of(*channel) != cable; ++moves) {
      REQUIRE(moves < 3);
      REQUIRE(ends(*channel));
      channel = dial(lane);
    }
    return channel;
  }

  Authority authority = value_of(make_authority(random_uuid()));
  EchoNode caller{authority, 0};
  EchoNode callee{authority, 1};
  std::array<Cable, 2> cables{Cable(callee.entry.profile.addresses[0]),
                              Cable(callee.entry.profile.addresses[0])};
};

TEST_CASE_METHOD(TwoNetworks, "data lanes, and the requests of several volumes, share equals") {
  connect({0, 0});
  std::vector<std::unique_ptr<Channel>> channels;
  for (int number = 0; number < 4; ++number) {
    channels.push_back(settle(data_lane(static_cast<std::size_t>(number)), number % 2));
    channels.push_back(settle(Lane::kRequests, number % 2));
  }
}

TEST_CASE_METHOD(TwoNetworks, "every lane takes the preferred network") {
  const int preferred = GENERATE(0, 1);
  connect(preferred == 0 ? std::vector<std::uint32_t>{} : std::vector<std::uint32_t>{1, 0});
  for (std::size_t lane = 0; lane < kLanes; ++lane) settle(static_cast<Lane>(lane), preferred);
}

TEST_CASE_METHOD(TwoNetworks, "a cut ends channels at both ends, and they return after the heal") {
  connect({0, 1});
  std::unique_ptr<Channel> channel = settle(Lane::kFirstData, 0);
  const int dialled = callee.requests;
  cables[0].cut();
  CHECK(value_of(nominate()).volumes_owned == 7);
  CHECK(ends(*channel));
  channel = dial(Lane::kFirstData);
  CHECK(cable_of(*channel) == 1);
  for (int ended = 0; ended < dialled; ended = callee.channels_ended) {
    callee.channels_ended.wait(ended);
  }

  cables[0].heal();
  CHECK(cable_of(*dial(Lane::kRequests)) == 1);
  settle(Lane::kFirstData, 0, std::move(channel));
}

TEST_CASE_METHOD(TwoNetworks, "a network that is silent from the start holds nothing up") {
  cables[0].cut();
  connect({0, 1});
  CHECK(cable_of(*dial(Lane::kHeartbeats)) == 1);
  CHECK(value_of(nominate()).volumes_owned == 7);
}

TEST_CASE_METHOD(TwoNetworks, "silence on every network ends a channel, and is no refusal") {
  connect({0, 0});
  const std::unique_ptr<Channel> channel = settle(Lane::kRequests, 0);
  for (Cable& cable : cables) cable.cut();
  CHECK(contains(outcome(nominate(200ms)), "no answer in time"));
  CHECK(ends(*channel));
  CHECK(ends(*dial(Lane::kRequests)));
  CHECK(nominate(200ms).is(Errc::kUnreachable));
}

TEST_CASE_METHOD(TwoNetworks, "a refusal is forgotten when the address falls silent") {
  NodeEntry entry = callee.entry;
  entry.profile.addresses = {unused_address()};
  caller.network->set_nodes({entry});
  CHECK(value_of(nominate()).refused);
  Cable silent(callee.entry.profile.addresses[0], entry.profile.addresses[0]);
  silent.cut();
  CHECK(nominate(200ms).is(Errc::kUnreachable));
}

TEST_CASE_METHOD(TwoNetworks, "bulk data that is stuck holds up neither heartbeats nor calls") {
  connect({0, 1});
  const Lane lane = GENERATE(Lane::kFirstData, Lane::kRequests);
  const std::unique_ptr<Channel> heartbeats = settle(Lane::kHeartbeats, 0);
  const std::unique_ptr<Channel> bulk = settle(lane, 0);
  cables[1].cut();
  cables[0].clog_after_bytes = 2 * kMiB;
  bulk->send(Bytes(16 * kMiB));
  cables[0].clogs.wait(0);
  CHECK(echoes(*heartbeats, Bytes(1)));
  CHECK(value_of(nominate()).volumes_owned == 7);
}

}  // namespace
}  // namespace covol::test
