// What a program on an evicted node can no longer do.
#include "sim/scenario.h"

namespace covol::test {

using namespace std::chrono_literals;

TEST_CASE("a handle of an evicted node can neither truncate nor punch") {
  SimCluster cluster(1);
  cluster.boot();
  const std::size_t node = member(cluster, 0);
  const OpenFile old = create_file(cluster, node, "disk");
  const OpenFile successor = open_file(cluster, member(cluster, 1), "disk");
  freeze_until_evicted(cluster, node);
  successor.write(0, 10, 'n');
  REQUIRE(
      cluster.run(old.client.change_attributes(old.handle, {.size_bytes = 0})).is(Errc::kFenced));
  REQUIRE(old.try_change_space(SpaceChange::Kind::kPunch, 0, 10).is(Errc::kFenced));
  REQUIRE(successor.read(0, 20) == std::string(10, 'n'));
}

TEST_CASE("a node that has not heard of its eviction takes nothing for done by its old map") {
  const bool punches = GENERATE(true, false);
  SimCluster cluster(1);
  cluster.boot();
  const std::size_t node = member(cluster, 0);
  const OpenFile old = create_file(cluster, node, "disk");
  cluster.set_frozen(node, true);
  open_file(cluster, member(cluster, 1), "disk").write(0, 10, 'n');
  cluster.set_frozen(node, false);
  const Status status =
      punches ? old.try_change_space(SpaceChange::Kind::kPunch, 0, 10, true) : old.try_sync();
  REQUIRE(status.is(Errc::kFenced));
}

TEST_CASE("a file whose writes were lost after it was closed replaces no other") {
  SimCluster cluster(1);
  cluster.boot();
  const std::size_t node = member(cluster);
  const OpenFile good = create_file(cluster, node, "settings");
  good.write(0, 3, 'o');
  good.sync();
  const OpenFile draft = create_file(cluster, node, "draft");
  draft.write(0, 3, 'n');
  cluster.network().set_down(node_id(node), true);
  cluster.network().break_streams(node_id(node));
  REQUIRE_OK(cluster.run(draft.client.flush(draft.handle)));
  draft.close();
  Pending rename(cluster, draft.client.rename(kRootInode, "draft", kRootInode, "settings",
                                              RenameMode::kReplace));
  cluster.set_frozen(node, true);
  cluster.loop().run_for(10s);
  cluster.network().set_down(node_id(node), false);
  cluster.set_frozen(node, false);
  REQUIRE(rename.await().is(Errc::kIo));
  REQUIRE(cluster
              .run(draft.client.rename(kRootInode, "settings", kRootInode, "draft",
                                       RenameMode::kExchange))
              .is(Errc::kIo));
  REQUIRE(open_file(cluster, node, "settings").read(0, 10) == "ooo");

  const OpenFile again = open_file(cluster, node, "draft");
  again.write(0, 3, 'n');
  REQUIRE_OK(cluster.run(
      again.client.rename(kRootInode, "draft", kRootInode, "settings", RenameMode::kReplace)));
}

}  // namespace covol::test
