// Scenarios that random faults have found.
#include "sim/files.h"

namespace covol::test {
namespace {

using namespace std::chrono_literals;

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
