// Nodes that lose their paths. Node 0 coordinates at first.
#include "sim/scenario.h"
#include "sim/seeds.h"

namespace covol::test {
namespace {

using namespace std::chrono_literals;

OpenFile synced_file(SimCluster& cluster, std::size_t node) {
  const OpenFile file = create_file(cluster, node, "disk");
  file.write(0, kBlockBytes, 'a');
  file.sync();
  return file;
}

void lose_paths(SimCluster& cluster, std::size_t node) {
  cluster.initiator(node).set_silent(0, true);
  REQUIRE(comes_to(cluster, node, VolumeMode::kBlockRedirected, 5s));
}

TEST_CASE("a node without a path works through the coordinator until the path is back") {
  ClusterShape shape;
  shape.target.like_lio = shape.target.login_ends_predecessor = GENERATE(false, true);
  SimCluster cluster(GENERATE(from_range(seeds(1, 3))), shape);
  cluster.boot();
  const std::size_t node = GENERATE(0, 2);
  const bool silently = GENERATE(false, true);
  CAPTURE(shape.target.like_lio, node, silently);
  const auto cut = [&](bool down) {
    SimInitiator& host = cluster.initiator(node);
    silently ? host.set_silent(0, down) : host.set_cut(0, down);
  };
  const OpenFile file = synced_file(cluster, node);
  file.write(kBlockBytes, 3, 'u');

  cut(true);
  REQUIRE(time_of(cluster, [&] { file.write(0, 2 * kMiB + 1, 'b'); }) < 5s);
  file.sync();
  REQUIRE(cluster.volume(node).state().mode == VolumeMode::kBlockRedirected);
  REQUIRE(cluster.coordinator() != node);
  cluster.loop().run_for(12s);
  REQUIRE(open_file(cluster, 1, "disk").read(2 * kMiB - 1, 9) == "bb");
  file.write(1, 1, 'c');
  REQUIRE(file.read(0, 3) == "bcb");

  cut(false);
  REQUIRE(comes_to(cluster, node, VolumeMode::kDirect, 15s));
  file.write(2, 1, 'd');
  cluster.loop().run_for(12s);
  REQUIRE(open_file(cluster, 1, "disk").read(0, 4) == "bcdb");
  REQUIRE(count_events(cluster, EventKind::kEvicted) == 0);
  REQUIRE(count_events(cluster, EventKind::kBlockRedirected) == 1);
}

TEST_CASE("a direct write in doubt cannot land after it was redirected") {
  SimCluster cluster(1);
  cluster.boot();
  const OpenFile file = synced_file(cluster, 2);
  file.write(kBlockBytes, kBlockBytes, 'a');
  std::optional<PendingWrite> decoy;
  std::optional<PendingWrite> old;
  SECTION("held up in the network") {
    cluster.initiator(2).hold();
    // The first command to arrive after a LUN RESET gets a unit attention in any case.
    decoy.emplace(file, kBlockBytes, kBlockBytes, 'D');
    cluster.loop().run_for(20ms);
    old.emplace(file, 0, kBlockBytes, 'O');
    cluster.loop().run_for(2ms);
  }
  SECTION("in slow storage") {
    cluster.loop().run_for(2100ms);
    cluster.target().set_write_delay(15s);
    old.emplace(file, 0, kBlockBytes, 'O');
    cluster.loop().run_for(2ms);
    cluster.target().set_write_delay(0s);
  }
  cluster.initiator(2).set_cut(0, true);
  REQUIRE_OK(old.value().await());
  file.write(0, kBlockBytes, 'n');
  cluster.initiator(2).release();
  cluster.loop().run_for(20s);
  REQUIRE(file.read(0, 1) == "n");
}

TEST_CASE("a forwarded write in doubt cannot land after its retry") {
  SimCluster cluster(1);
  cluster.boot();
  const OpenFile file = synced_file(cluster, 2);
  lose_paths(cluster, 2);
  // Only the write that is under test is slow.
  cluster.loop().run_for(2100ms);
  cluster.target().set_write_delay(12s);
  PendingWrite old(file, 0, kBlockBytes, 'O');
  cluster.loop().run_for(8ms);
  cluster.target().set_write_delay(0s);
  REQUIRE_FALSE(old.has_ended());

  SECTION("on a new stream") { cluster.network().break_streams(NodeId{2}); }
  SECTION("through the next coordinator") { cluster.kill(0); }
  SECTION("on its own path") { cluster.initiator(2).set_silent(0, false); }
  const Status retried = old.await();
  const OpenFile writer = retried.ok() ? file : open_file(cluster, 1, "disk");
  writer.write(0, kBlockBytes, 'n');
  cluster.loop().run_for(30s);
  REQUIRE(writer.read(0, 1) == "n");
}

TEST_CASE("a redirected node follows the coordinator, and keeps its files") {
  SimCluster cluster(GENERATE(from_range(seeds(1, 3))));
  cluster.boot();
  const OpenFile file = synced_file(cluster, 2);
  lose_paths(cluster, 2);
  file.write(kBlockBytes, 1, 'b');
  SECTION("that died") { cluster.kill(0); }
  SECTION("that stopped") { cluster.stop(0); }
  SECTION("that lost its paths too") { cluster.initiator(0).set_silent(0, true); }
  SECTION("that was moved") { REQUIRE_OK(cluster.run(cluster.volume(2).move_to(NodeId{1}))); }
  cluster.loop().run_for(10ms);
  REQUIRE(time_of(cluster, [&] { file.write(1, 1, 'c'); }) < 5s);
  file.sync();
  cluster.loop().run_for(10s);
  REQUIRE(cluster.coordinator() == 1);
  REQUIRE(open_file(cluster, 1, "disk").read(0, 3) == "aca");
  REQUIRE(file.read(kBlockBytes, 9) == "b");
}

TEST_CASE("a redirected node learns that the array lost its unflushed writes") {
  SimCluster cluster(GENERATE(from_range(seeds(1, 5))));
  cluster.boot();
  const OpenFile file = synced_file(cluster, 2);
  lose_paths(cluster, 2);
  constexpr std::size_t kBytes = 64 * kBlockBytes;
  file.write(0, kBytes, 'b');
  if (GENERATE(false, true)) cluster.kill(0);
  cluster.target().power_cut();
  cluster.target().power_on();
  const bool synced = file.try_sync().ok();
  const std::string found = open_file(cluster, 1, "disk").read(0, kBytes);
  REQUIRE((synced ? found == std::string(kBytes, 'b') : found.size() == kBlockBytes));
}

TEST_CASE("a node that starts without a path joins through the coordinator") {
  SimCluster cluster(1);
  cluster.boot();
  synced_file(cluster, 2);
  cluster.kill(2);
  cluster.await_exits();
  cluster.start(2);
  cluster.initiator(2).set_cut(0, true);
  REQUIRE(comes_to(cluster, 2, VolumeMode::kBlockRedirected, 15s));
  const OpenFile file = open_file(cluster, 2, "disk");
  file.write(1, 1, 'b');
  REQUIRE(file.read(0, 3) == "aba");

  cluster.stop(2);
  cluster.await_exits();
  const auto evictions = count_events(cluster, EventKind::kEvicted);
  REQUIRE(open_file(cluster, 1, "disk").read(0, 3) == "aba");
  REQUIRE(count_events(cluster, EventKind::kEvicted) == evictions);
}

TEST_CASE("a path that keeps failing does not make the node flap") {
  SimCluster cluster(1);
  cluster.boot();
  const OpenFile file = synced_file(cluster, 2);
  for (int round = 0; round < 30; ++round) {
    cluster.initiator(2).set_cut(0, round % 2 == 0);
    cluster.loop().run_for(5s);
    file.write(0, 1, 'b');
  }
  REQUIRE(count_events(cluster, EventKind::kBlockRedirected) <= 3);
}

}  // namespace
}  // namespace covol::test
