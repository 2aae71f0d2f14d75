// Nodes that come, go and are made to go.
#include "format/label.h"
#include "format/layout.h"
#include "membership/lease.h"
#include "sim/files.h"
#include "support/cluster/audit.h"

namespace covol::test {
namespace {

using namespace std::chrono_literals;

std::string reasons_of(Volume& volume) {
  std::string all;
  for (const std::string& reason : volume.state().reasons) all += reason + "; ";
  return all;
}

void stop_all(SimCluster& cluster) {
  for (std::size_t node = 0; node < cluster.size(); ++node) cluster.stop(node);
  cluster.await_exits();
}

void flip_bit(SimCluster& cluster, DiskOffset offset) {
  Bytes byte = cluster.target().peek(offset, 1);
  byte[0] ^= std::byte{1};
  cluster.target().poke(offset, byte);
}

// Paths that lead to two different LUNs.
class Crossed final : public PathSource {
 public:
  Crossed(SimTarget& first, SimTarget& second)
      : paths{first.connect("node0"), second.connect("node0")} {}
  [[nodiscard]] std::size_t path_count() const override { return 2; }
  [[nodiscard]] std::string describe(std::size_t index) const override {
    return std::to_string(index);
  }
  Task<Result<std::unique_ptr<ScsiPath>>> open(std::size_t index, SessionRole role,
                                               Cancellation cancellation) override {
    if (role == SessionRole::kMember && on_first_member) std::exchange(on_first_member, {})();
    return paths[index]->open(0, role, std::move(cancellation));
  }
  Task<Status> end_session(std::size_t, std::size_t via, Cancellation cancellation) override {
    return paths.at(via)->end_session(0, 0, std::move(cancellation));
  }

  std::array<std::unique_ptr<SimInitiator>, 2> paths;
  std::function<void()> on_first_member;
};

}  // namespace

TEST_CASE("a LUN in use is not formatted because a blank one has the same id") {
  SimLoop loop;
  SimTarget blank(loop);
  SimTarget used(loop);
  used.poke(DiskOffset{0}, Bytes(1, std::byte{1}));
  Crossed crossed(blank, used);
  SECTION("both answer") {}
  SECTION("only the blank one answers the checks, and only the other one afterwards") {
    crossed.paths[1]->set_cut(0, true);
    crossed.on_first_member = [&] {
      crossed.paths[0]->set_cut(0, true);
      crossed.paths[1]->set_cut(0, false);
    };
  }
  const Status refused = loop.run(format_lun(loop, crossed, SimCluster::format_request()));
  REQUIRE(contains(outcome(refused), "holds unrecognised data"));
  REQUIRE(used.counters().writes == 0);
  REQUIRE(used.keys().empty());
}

TEST_CASE("each node registers its key, and the reservation outlasts the last of them") {
  SimCluster cluster(1);
  cluster.boot();
  const std::vector<ReservationKey> keys = cluster.target().keys();
  REQUIRE(std::set(keys.begin(), keys.end()).size() == 3);
  const Reservation first{reservation_key(SimCluster::kCluster, NodeId{0}), 5};
  REQUIRE(cluster.target().reservation() == first);

  stop_all(cluster);
  const Reservation last = cluster.target().reservation().value();
  REQUIRE(cluster.target().keys() == std::vector{last.holder});
}

TEST_CASE("when the coordinator dies, the others keep their files and one of them takes over") {
  SimCluster cluster(1);
  cluster.boot();
  const OpenFile lost = create_file(cluster, 0, "owner's");
  lost.write(0, 5, 'a');
  lost.sync();
  const OpenFile kept = create_file(cluster, 2, "member's");
  kept.write(0, 5, 'b');
  kept.sync();
  const VolumeState before = cluster.volume(2).state();

  cluster.kill(0);
  const TimePoint killed = cluster.loop().now();
  kept.write(0, 2, 'c');
  kept.sync();
  kept.write(5, 1, 'd');
  REQUIRE(cluster.loop().now() - killed < 100ms);

  REQUIRE(open_file(cluster, 1, "owner's").read(0, 9) == "aaaaa");
  REQUIRE(open_file(cluster, 1, "member's").read(0, 9) == "ccbbbd");
  REQUIRE(cluster.coordinator() == 1);
  REQUIRE(raw(cluster.volume(2).state().epoch) == raw(before.epoch) + 1);
  REQUIRE(cluster.volume(2).state().incarnation == before.incarnation);
}

TEST_CASE("a node that holds on to a grant out of reach is fenced before the grant moves") {
  SimCluster cluster(GENERATE(range(1, 6)));
  cluster.boot();
  const OpenFile stale = create_file(cluster, 2, "disk");
  stale.write(0, 4, 'a');
  stale.sync();
  const OpenFile stale_reader = open_file(cluster, 2, "disk", {});
  const OpenFile fresh = open_file(cluster, 1, "disk");
  cluster.network().set_cut(NodeId{2}, true);
  cluster.loop().run_for(20s);
  stale.write(0, 4, 'b');  // Nobody is waiting for it, so it carries on.

  // This write, and the node's heartbeats, reach the target only after the eviction.
  const Bytes late(4 * kKiB, std::byte{'L'});
  Status late_outcome;
  Gate gate(cluster.loop());
  cluster.initiator(2).hold();
  gate.spawn([](const OpenFile& file, ByteView data, Status& outcome) -> Task<> {
    outcome = co_await file.client.write(file.handle, 0, data);
  }(stale, late, late_outcome));
  fresh.write(0, 4, 'c');
  cluster.initiator(2).release();
  cluster.loop().run(gate.drain());
  REQUIRE(late_outcome.is(Errc::kFenced));
  REQUIRE(fresh.read(0, 9) == "cccc");

  cluster.network().set_cut(NodeId{2}, false);
  REQUIRE(stale_reader.read(0, 9) == "cccc");
  REQUIRE(stale.try_write(0, 4, 'd').is(Errc::kFenced));
  open_file(cluster, 2, "disk").write(0, 1, 'e');
  REQUIRE(fresh.read(0, 9) == "eccc");
}

TEST_CASE("an evicted node stops answering from its caches before anything changes") {
  SimCluster cluster(1);
  cluster.boot();
  const OpenFile file = create_file(cluster, 1, "disk");
  file.resize(1);
  file.close();
  cluster.loop().run_for(40s);
  Client& isolated = cluster.client(2);
  REQUIRE_OK(cluster.run(isolated.lookup(kRootInode, "disk")));
  cluster.network().set_cut(NodeId{2}, true);
  // Its heartbeats go on until the coordinator has begun to evict it, and then it sees no more.
  cluster.target().before_each_write([&](const SimWrite& write) {
    if (write.offset == layout::kRosters + layout::kRosterBytes) cluster.initiator(2).hold();
  });
  REQUIRE_OK(cluster.run(cluster.client(1).unlink(kRootInode, "disk")));

  cluster.target().before_each_write({});
  cluster.loop().start_timer(1s, [&] {
    cluster.initiator(2).release();
    cluster.network().set_cut(NodeId{2}, false);
  });
  REQUIRE(cluster.run(isolated.lookup(kRootInode, "disk")).is(Errc::kNotFound));
}

TEST_CASE("a dead node's write in slow storage lands before its blocks are handed on") {
  SimCluster cluster(1);
  cluster.boot();
  const OpenFile dying = create_file(cluster, 2, "disk");
  dying.write(0, kBlockBytes, 'a');
  dying.sync();
  const OpenFile heir = open_file(cluster, 1, "disk");
  cluster.loop().run_for(2100ms);

  const Bytes slow(kBlockBytes, std::byte{'S'});
  Gate gate(cluster.loop());
  cluster.target().set_write_delay(15s);
  gate.spawn([](const OpenFile& file, ByteView data) -> Task<> {
    [[maybe_unused]] const Status cut_short = co_await file.client.write(file.handle, 0, data);
  }(dying, slow));
  cluster.loop().run_for(2ms);
  cluster.target().set_write_delay(0s);
  cluster.kill(2);

  heir.write(0, kBlockBytes, 'b');
  cluster.loop().run_for(30s);
  REQUIRE(heir.read(0, 1) == "b");
}

TEST_CASE("nobody is evicted for a stall of the whole array") {
  SimCluster cluster(1);
  cluster.boot();
  const OpenFile file = create_file(cluster, 2, "disk");
  file.write(0, 1, 'a');
  const SpaceUsage space = cluster.run(cluster.client(2).space());
  const VolumeState before = cluster.volume(2).state();
  // Holding the sessions would not do, as the nodes would replace them.
  const auto freeze = [&](std::size_t node, bool frozen) {
    SimInitiator& host = cluster.initiator(node);
    for (std::size_t path = 0; path < host.path_count(); ++path) host.set_frozen(path, frozen);
  };
  for (std::size_t node = 0; node < 3; ++node) freeze(node, true);
  cluster.loop().run_for(90s);
  REQUIRE(cluster.volume(2).state().mode == VolumeMode::kPaused);
  REQUIRE(cluster.run(cluster.client(2).space()).size_bytes == space.size_bytes);
  REQUIRE(value_of(cluster.run(cluster.client(2).attributes(kRootInode))).is(kTypeDirectory));

  for (std::size_t node = 0; node < 3; ++node) {
    freeze(node, false);
    cluster.loop().run_for(500ms);
  }
  file.write(1, 1, 'b');
  cluster.loop().run_for(10s);
  REQUIRE(open_file(cluster, 1, "disk").read(0, 9) == "ab");
  REQUIRE(cluster.volume(2).state().incarnation == before.incarnation);
  REQUIRE(cluster.volume(2).state().epoch == before.epoch);
}

TEST_CASE("writes that the array lost with its cache are reported, and never shown as data") {
  int losses = 0;
  for (std::uint64_t seed = 1; seed <= 8; ++seed) {
    CAPTURE(seed);
    SimCluster cluster(seed);
    cluster.boot();
    const OpenFile file = create_file(cluster, 1, "disk");
    file.write(0, kBlockBytes, 'a');
    file.sync();
    file.write(kBlockBytes, 16 * kBlockBytes, 'b');
    cluster.target().power_cut();
    cluster.target().power_on();
    const bool kept = file.try_sync().ok();
    losses += kept ? 0 : 1;
    REQUIRE(open_file(cluster, 2, "disk").read(0, kMiB) ==
            std::string(kBlockBytes, 'a') + std::string(kept ? 16 * kBlockBytes : 0, 'b'));
  }
  REQUIRE(losses > 0);
}

TEST_CASE("a lost session costs no unflushed write that the array still has") {
  SimCluster cluster(GENERATE(range(1, 5)));
  cluster.boot();
  const std::size_t node = GENERATE(0, 1);
  const OpenFile file = create_file(cluster, node, "disk");
  file.write(0, 3 * kBlockBytes, 'a');
  file.write(100, 1000, 'b');
  cluster.initiator(node).drop_sessions();
  file.write(0, 1, 'c');
  cluster.loop().start_timer(cluster.loop().between(0us, 300us),
                             [&] { cluster.initiator(node).drop_sessions(); });
  file.sync();
  cluster.target().power_cut();
  cluster.target().power_on();
  REQUIRE(open_file(cluster, 2, "disk").read(0, 102) == 'c' + std::string(99, 'a') + "bb");
}

TEST_CASE("a second host with a running node's identity is refused, and does no harm") {
  SimCluster cluster(1);
  cluster.boot();
  const OpenFile file = create_file(cluster, 1, "disk");
  const auto paths = cluster.target().connect("node1");
  ProcessLoop process(cluster.loop(), 0);
  const auto port = cluster.network().make_port(NodeId{1}, process);
  const VolumeConfig config{SimCluster::kCluster, SimCluster::kVolume, "twin",
                            cluster.target().info().id, NodeId{1}};
  const auto twin = Volume::start(cluster.loop(), config, *paths, *port);
  cluster.loop().run_for(10s);
  const std::string reasons = reasons_of(*twin);
  cluster.loop().run(twin->stop(0s));
  REQUIRE(contains(reasons, "another running host has this node's identity"));
  file.write(0, 1, 'a');
  file.sync();
}

TEST_CASE("a catalog whose log has silently lost commits is not served") {
  SimCluster cluster(1);
  cluster.boot();
  for (const char* name : {"a", "b", "c"}) create_file(cluster, 1, name).close();
  cluster.loop().run_for(1s);
  cluster.kill_all();
  const DiskOffset in_first_frame = offset_of_block(layout::kFirstBlock) + 1000;
  flip_bit(cluster, in_first_frame);
  cluster.await_exits();
  cluster.start(0);
  cluster.loop().run_for(60s);
  REQUIRE(cluster.volume(0).state().mode == VolumeMode::kUnavailable);
  REQUIRE(contains(reasons_of(cluster.volume(0)), "a node has seen commit"));

  // Nothing was overwritten meanwhile.
  flip_bit(cluster, in_first_frame);
  REQUIRE(cluster.await_health());
  open_file(cluster, 0, "c");
}

TEST_CASE("either copy of the label, the roster and the segment table is enough") {
  const std::size_t copy = GENERATE(0, 1);
  SimCluster cluster(1);
  cluster.boot();
  create_file(cluster, 1, "disk").write(0, 2, 'a');
  stop_all(cluster);
  for (const DiskOffset record :
       {layout::kLabels[copy], layout::kRosters + copy * layout::kRosterBytes,
        layout::kSegmentTables + copy * layout::kSegmentTableBytes}) {
    flip_bit(cluster, record + 33);
  }
  cluster.start_all();
  REQUIRE(open_file(cluster, 2, "disk").read(0, 9) == "aa");
}

TEST_CASE("another cluster's volume is formatted only by force, which shuts its nodes out") {
  SimCluster cluster(1);
  cluster.boot();
  const OpenFile file = create_file(cluster, 1, "disk");
  file.write(0, 1, 'a');
  FormatRequest request = SimCluster::format_request();
  request.cluster = request.volume = Uuid::from_words(9, 9);
  request.self = NodeId{9};
  const Status refused = cluster.format(request);
  REQUIRE(contains(outcome(refused), "Volume1"));
  REQUIRE(contains(outcome(refused), "--force"));
  file.sync();

  request.force = true;
  REQUIRE_OK(cluster.format(request));
  const std::uint64_t writes = cluster.target().counters().writes;
  cluster.loop().run_for(30s);
  REQUIRE(cluster.target().counters().writes == writes);
  REQUIRE(audit(cluster.target(), request.volume).problems == "");
}

}  // namespace covol::test
