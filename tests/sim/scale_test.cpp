// What each node costs the network and the LUN, as a cluster grows.
#include <fmt/core.h>

#include "sim/scenario.h"

namespace covol::test {
namespace {

using namespace std::chrono_literals;

// For each node.
struct Chatter {
  double messages = 0;
  double commands = 0;
  double read_kibibytes = 0;
};

template <typename Action>
Chatter chatter_of(SimCluster& cluster, Action action) {
  std::uint64_t commands = 0;
  std::uint64_t read_bytes = 0;
  const std::uint64_t frames = cluster.network().frames();
  cluster.target().intercept([&](const ScsiCommand&) {
    ++commands;
    return std::nullopt;
  });
  cluster.target().before_each_read([&](DiskOffset, std::size_t bytes) { read_bytes += bytes; });
  action();
  cluster.target().intercept({});
  cluster.target().before_each_read({});
  const auto each = [&](std::uint64_t total) {
    return static_cast<double>(total) / static_cast<double>(cluster.size());
  };
  return {each(cluster.network().frames() - frames), each(commands), each(read_bytes / kKiB)};
}

struct ClusterCosts {
  Chatter idle_ten_seconds;
  Chatter file_each;
  Chatter takeover;
  Duration takeover_time{};
};

ClusterCosts costs_with(std::size_t nodes) {
  SimCluster cluster(1, {.nodes = nodes, .target = {.size_bytes = 64 * kGiB}});
  cluster.boot();
  ClusterCosts costs;
  costs.idle_ten_seconds = chatter_of(cluster, [&] { cluster.loop().run_for(10s); });
  costs.file_each = chatter_of(cluster, [&] {
    for (std::size_t node = 0; node < nodes; ++node) {
      const OpenFile file = create_file(cluster, node, std::to_string(node));
      file.write(0, kBlockBytes, 'a');
      file.sync();
    }
  });
  const std::size_t survivor = member(cluster);
  costs.takeover = chatter_of(cluster, [&] {
    cluster.kill(cluster.coordinator().value_or(0));
    costs.takeover_time = time_of(cluster, [&] { create_file(cluster, survivor, "after"); });
  });
  for (const auto& [what, it] : {std::pair("10 idle seconds", costs.idle_ten_seconds),
                                 std::pair("a synced file each", costs.file_each),
                                 std::pair("a takeover", costs.takeover)}) {
    fmt::print("{} nodes, {}: {:.1f} messages, {:.1f} commands and {:.0f} KiB read for each\n",
               nodes, what, it.messages, it.commands, it.read_kibibytes);
  }
  return costs;
}

// A file that one member has written and closed.
struct ClosedFile {
  explicit ClosedFile(std::size_t bytes) {
    cluster.boot();
    const OpenFile file = create_file(cluster, member(cluster), "new");
    file.write(0, bytes, 'a');
    file.sync();
    file.close();
    cluster.loop().run_for(std::chrono::milliseconds(10));
  }
  std::uint64_t size_elsewhere() {
    Client& other = cluster.client(member(cluster, 1));
    return value_of(cluster.run(other.lookup(kRootInode, "new"))).size_bytes;
  }

  SimCluster cluster{1};
};

TEST_CASE("a file that its writer has closed costs another node messages only once") {
  ClosedFile file(128 * kKiB);
  SimCluster& cluster = file.cluster;
  const auto look = [&] { REQUIRE(file.size_elsewhere() == 128 * kKiB); };
  const std::uint64_t frames = cluster.network().frames();
  look();
  REQUIRE(cluster.network().frames() - frames > 2);  // The writer was asked.
  REQUIRE(chatter_of(cluster, look).messages == 0);
}

TEST_CASE("another node sees a small new file without asking its maker, and later writes too") {
  ClosedFile file(kBlockBytes);
  SimCluster& cluster = file.cluster;
  const std::uint64_t frames = cluster.network().frames();
  REQUIRE(file.size_elsewhere() == kBlockBytes);
  CHECK(cluster.network().frames() - frames == 2);

  open_file(cluster, member(cluster), "new").write(kBlockBytes, 1, 'b');
  CHECK(file.size_elsewhere() == kBlockBytes + 1);
}

TEST_CASE("a maker's giving up its small file may cross a recall, or be lost") {
  for (int step = 0; step < 24; ++step) {
    CAPTURE(step);
    SimCluster cluster(1);
    cluster.boot();
    const std::size_t maker = member(cluster);
    const OpenFile made = create_file(cluster, maker, "new");
    made.write(0, kBlockBytes, 'a');
    made.sync();
    Client& rival = cluster.client(member(cluster, 1));
    Pending opening(cluster, rival.open(made.inode, {.writable = true}));
    cluster.loop().run_for(step / 2 * std::chrono::microseconds(100));
    made.close();
    if (step % 2 == 1) cluster.network().break_streams(node_id(maker));
    const OpenFile theirs{cluster, rival, made.inode, value_of(opening.await()).handle};
    const OpenFile again = open_file(cluster, maker, "new");
    theirs.write(0, 1, 'b');
    again.write(1, 1, 'c');
    CHECK(theirs.read(0, 3) == "bca");
    CHECK(again.read(0, 3) == "bca");
  }
}

TEST_CASE("each of 64 nodes sends no more than twice what each of 6 does", "[.long][scale]") {
  const ClusterCosts few = costs_with(6);
  const ClusterCosts many = costs_with(64);
  CHECK(many.idle_ten_seconds.commands <= 2 * few.idle_ten_seconds.commands);
  CHECK(many.idle_ten_seconds.messages <= 2 * few.idle_ten_seconds.messages);
  CHECK(many.file_each.messages <= 2 * few.file_each.messages);
  CHECK(many.takeover_time <= 5s);
}

}  // namespace
}  // namespace covol::test
