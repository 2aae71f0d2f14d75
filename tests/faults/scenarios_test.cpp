// Sequences that corrupted data on real targets, and ones that random faults have found.
#include "lun/scsi.h"
#include "sim/scenario.h"

namespace covol::test {
namespace {

using namespace std::chrono_literals;

ClusterShape lio_shape(std::size_t paths) {
  return {.nodes = 2,
          .paths = paths,
          .target = {.size_bytes = 256 * kMiB, .login_ends_predecessor = true, .like_lio = true}};
}

TEST_CASE("on LIO, a REGISTER that lands after its node was evicted lets it write nothing") {
  SimCluster cluster(GENERATE(range(1, 4)), lio_shape(2));
  cluster.boot();
  const std::size_t owner = cluster.coordinator().value_or(0);
  const std::size_t victim = 1 - owner;
  const OpenFile stale = create_file(cluster, victim, "disk");
  stale.write(0, kBlockBytes, 'a');
  stale.sync();

  SimInitiator& paths = cluster.initiator(victim);
  paths.before_each_command([&](std::size_t path, const ScsiCommand& command) {
    if (path != 1 || command.cdb[0] != raw(scsi::Opcode::kPersistentReserveOut)) return;
    paths.set_frozen(1, true);
    cluster.set_frozen(victim, true);  // Or it would end that session.
  });
  paths.drop_sessions();
  cluster.loop().run_for(500ms);
  const OpenFile fresh = open_file(cluster, owner, "disk");
  fresh.write(0, kBlockBytes, 'b');
  const auto registrations = [&] {
    return std::ranges::count(cluster.target().keys(),
                              reservation_key(SimCluster::kCluster, node_id(victim)));
  };
  REQUIRE(registrations() == 0);
  paths.before_each_command({});
  paths.set_frozen(1, false);
  cluster.set_frozen(victim, false);

  REQUIRE(stale.try_write(0, kBlockBytes, 'c').is(Errc::kFenced));
  REQUIRE(registrations() > 0);
  REQUIRE(fresh.read(0, 1) == "b");
}

TEST_CASE("on LIO's iblock, only the configured wait keeps a slow write from landing last") {
  ClusterShape shape = lio_shape(1);
  shape.target.reset_misses_ended_sessions = true;
  const bool waits = GENERATE(false, true);
  shape.barrier_wait = waits ? 3s : 0s;
  SimCluster cluster(1, shape);
  cluster.boot();
  const OpenFile file = create_file(cluster, 1, "disk");
  file.write(0, kBlockBytes, 'a');
  file.sync();

  cluster.target().delay_each_write([&, slowed = false](const SimWrite& write) mutable {
    if (write.data[0] != std::byte{'b'} || std::exchange(slowed, true)) return 0s;
    cluster.loop().start_timer(1ms, [&] { cluster.initiator(1).drop_sessions(); });
    return 2s;
  });
  file.write(0, kBlockBytes, 'b');
  file.write(0, kBlockBytes, 'c');
  cluster.loop().run_for(5s);
  REQUIRE(file.read(0, 1) == (waits ? "c" : "b"));
}

TEST_CASE("a node says that it is paused while its writes wait for its own barrier") {
  SimCluster cluster(1, {.barrier_wait = 10s});
  cluster.boot();
  cluster.loop().run_for(1s);  // Or the pause would count as part of starting.
  const std::size_t node = GENERATE(0, 1);
  const OpenFile file = create_file(cluster, node, "disk");
  file.write(0, kBlockBytes, 'a');
  file.sync();

  cluster.initiator(node).set_frozen(0, true);
  PendingWrite in_doubt(file, 0, kBlockBytes, 'b');
  cluster.loop().run_for(10ms);
  cluster.initiator(node).drop_sessions();
  cluster.initiator(node).set_frozen(0, false);
  cluster.loop().run_for(5s);
  REQUIRE_FALSE(in_doubt.has_ended());
  const VolumeState state = cluster.volume(node).state();
  REQUIRE(state.mode == VolumeMode::kPaused);
  REQUIRE(state.reasons ==
          std::vector<std::string>{"writes wait until those of a lost session can no longer land"});
  REQUIRE_OK(in_doubt.await());
  REQUIRE(cluster.volume(node).state().mode == VolumeMode::kDirect);
}

TEST_CASE("a read does not show a lost cache that a concurrent overwrite hides") {
  SimCluster cluster(GENERATE(range(1, 4)));
  cluster.boot();
  constexpr std::size_t kBytes = 16 * kBlockBytes;
  const OpenFile file = create_file(cluster, 2, "disk");
  file.write(0, kBytes, 'a');
  file.sync();
  file.write(0, kBytes, 'b');
  PendingWrite overwrite(file, 0, kBytes, 'c');
  cluster.target().power_cut();
  cluster.target().power_on();
  REQUIRE(file.read(0, kBytes).find('a') == std::string::npos);
  REQUIRE_OK(overwrite.await());
}

TEST_CASE("a tail that was zeroed for an abandoned write is not later taken for lost data") {
  SimCluster cluster(GENERATE(range(1, 4)));
  cluster.boot();
  const std::size_t owner = cluster.coordinator().value_or(0);
  const std::size_t asker = (owner + 1) % 3;
  const OpenFile own = create_file(cluster, owner, "disk");
  own.write(0, kBlockBytes, 'a');
  own.resize(100);
  const OpenFile third = open_file(cluster, (owner + 2) % 3, "disk");
  cluster.volume(asker).set_redirection("a test asked for it");
  const OpenFile redirected = open_file(cluster, asker, "disk");
  cluster.target().delay_each_write([&](const SimWrite& write) {
    if (write.data[0] != std::byte{'a'} || !cluster.is_running(asker)) return 0ms;
    cluster.kill(asker);
    return 20ms;
  });
  REQUIRE_FALSE(redirected.try_write(2 * kBlockBytes, 1, 'b').ok());

  third.write(0, 100, 'c');
  cluster.initiator(owner).drop_sessions();
  REQUIRE(own.read(0, 1) == "c");
}

TEST_CASE("a lone node outlives a restart of the array in the middle of a change") {
  SimCluster cluster(1, {.nodes = 1});
  cluster.boot();
  cluster.target().before_each_write([&](const SimWrite& write) {
    if (write.offset < DiskOffset{8 * kMiB}) return;
    cluster.target().before_each_write({});
    cluster.target().kill();
    cluster.loop().start_timer(1s, [&] { cluster.target().power_on(); });
  });
  create_file(cluster, 0, "disk").write(0, 1, 'a');
  REQUIRE(cluster.await_health());
}

}  // namespace
}  // namespace covol::test
