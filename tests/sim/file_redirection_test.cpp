// A volume whose file I/O is all done by the coordinator's node, at first node 0.
#include "format/layout.h"
#include "sim/scenario.h"
#include "sim/seeds.h"

namespace covol::test {
namespace {

using namespace std::chrono_literals;

void redirect(SimCluster& cluster, bool on) {
  for (std::size_t node = 0; node < cluster.size(); ++node) {
    if (cluster.is_running(node)) cluster.volume(node).set_redirection(on ? "for a test" : "");
  }
}

TEST_CASE("while files are redirected, only the coordinator's node writes data") {
  SimCluster cluster(1);
  cluster.boot();
  const OpenFile file = create_file(cluster, 2, "disk");
  file.write(0, 3, 'a');
  redirect(cluster, true);
  REQUIRE(cluster.volume(2).state().mode == VolumeMode::kFileRedirected);
  REQUIRE(cluster.volume(2).state().reasons == std::vector<std::string>{"for a test"});

  std::set<std::string> writers;
  cluster.target().before_each_write([&](const SimWrite& write) {
    if (write.offset >= offset_of_block(layout::kFirstBlock)) writers.emplace(write.initiator);
  });
  file.write(1, 1, 'b');
  file.resize(5);
  REQUIRE_OK(PendingWrite(file, std::nullopt, 2, 'c').await());
  create_file(cluster, 1, "other").write(kMiB, kMiB, 'x');
  REQUIRE(open_file(cluster, 1, "disk").read(0, 99) == std::string("aba\0\0cc", 7));
  REQUIRE(file.attributes().size_bytes == 7);
  REQUIRE(writers == std::set<std::string>{"node0"});

  redirect(cluster, false);
  file.write(0, 1, 'd');
  REQUIRE(file.read(0, 2) == "db");
  REQUIRE(writers.contains("node2"));
  cluster.target().before_each_write({});
}

TEST_CASE("a file-redirected node that is cut off from the coordinator says that it is paused") {
  SimCluster cluster(1);
  cluster.boot();
  redirect(cluster, true);
  const OpenFile file = create_file(cluster, 2, "disk");
  cluster.network().set_cut(NodeId{2}, true);
  PendingWrite waiting(file, 0, 1, 'a');
  cluster.loop().run_for(100ms);
  const VolumeState at_first = cluster.volume(2).state();
  cluster.loop().run_for(2s);
  const VolumeState later = cluster.volume(2).state();
  CHECK_FALSE(waiting.has_ended());
  cluster.network().set_cut(NodeId{2}, false);
  REQUIRE_OK(waiting.await());

  const std::string reason = "no connection to the coordinator, which does this node's I/O";
  CHECK(at_first.mode == VolumeMode::kFileRedirected);
  CHECK(at_first.reasons == std::vector<std::string>{"for a test", reason});
  CHECK(later.mode == VolumeMode::kPaused);
  CHECK(later.reasons == std::vector{reason});
  CHECK(cluster.volume(2).state().mode == VolumeMode::kFileRedirected);
}

TEST_CASE("a redirected write that was acknowledged outlives the node that did it") {
  SimCluster cluster(GENERATE(from_range(seeds(1, 3))));
  cluster.boot();
  redirect(cluster, true);
  const OpenFile file = create_file(cluster, 2, "disk");
  file.write(0, 3, 'a');
  cluster.kill(0);
  cluster.target().power_cut();
  cluster.target().power_on();
  REQUIRE(file.read(0, 9) == "aaa");
  file.write(3, 1, 'b');
  REQUIRE(open_file(cluster, 1, "disk").read(0, 9) == "aaab");
}

TEST_CASE("a redirected append is made once, whenever its answer is lost") {
  const int fault = GENERATE(0, 1, 2);
  for (Duration delay = 0us; delay < 6ms; delay += 400us) {
    CAPTURE(fault, delay.count());
    SimCluster cluster(1);
    cluster.boot();
    redirect(cluster, true);
    const OpenFile file = create_file(cluster, 2, "log");
    file.write(0, 1, 'a');
    PendingWrite append(file, std::nullopt, 2, 'b');
    cluster.loop().run_for(delay);
    if (fault == 0) cluster.network().break_streams(NodeId{2});
    if (fault == 1) cluster.kill(0);
    if (fault == 2) cluster.initiator(0).set_cut(0, true);
    REQUIRE_OK(append.await());
    cluster.loop().run_for(10s);
    REQUIRE(file.read(0, 9) == "abb");
  }
}

TEST_CASE("a redirected write that waited through a takeover does not land after its retry") {
  SimCluster cluster(GENERATE(from_range(seeds(1, 5))), {.nodes = 4});
  cluster.boot();
  const OpenFile holder = create_file(cluster, 3, "disk");
  holder.write(0, 1, 'a');
  holder.sync();
  cluster.volume(2).set_redirection("for a test");
  const OpenFile file = open_file(cluster, 2, "disk");

  // Node 0's client waits for the grant, and is still waiting when node 1 gets the write again.
  cluster.network().set_cut(NodeId{3}, true);
  PendingWrite old(file, 0, 1, 'O');
  cluster.loop().run_for(100ms);
  int copies = 0;
  cluster.target().before_each_write([&](const SimWrite& write) {
    if (write.data.front() == std::byte{'O'}) ++copies;
  });
  REQUIRE_OK(cluster.run(cluster.volume(2).move_to(NodeId{1})));
  REQUIRE_OK(old.await());
  file.write(0, 1, 'n');
  cluster.loop().run_for(10s);
  REQUIRE(file.read(0, 9) == "n");
  REQUIRE(copies == 1);
  cluster.target().before_each_write({});
}

}  // namespace
}  // namespace covol::test
