// Where data goes, what that costs, and how space comes back.
#include <numeric>

#include "sim/files.h"

namespace covol::test {
namespace {

using namespace std::chrono_literals;

// One extent for every other block.
void write_comb(const OpenFile& file, std::uint64_t teeth) {
  for (std::uint64_t tooth = 0; tooth < teeth; ++tooth) {
    file.write(2 * tooth * kBlockBytes, 1, static_cast<char>('a' + tooth % 26));
  }
  file.sync();
}

}  // namespace

TEST_CASE("writing a new file takes far fewer messages than writes, and overwriting none") {
  SimCluster cluster(1);
  cluster.boot();
  const OpenFile file = create_file(cluster, 1, "disk");
  const auto frames_for_1000_writes = [&] {
    const std::uint64_t before = cluster.network().frames();
    for (std::uint64_t block = 0; block < 1000; ++block)
      file.write(block * kBlockBytes, kBlockBytes, 'x');
    file.sync();
    return cluster.network().frames() - before;
  };
  REQUIRE(frames_for_1000_writes() < 20);
  // Only the time of the last change is committed, about once a second.
  REQUIRE(frames_for_1000_writes() <= 4);
}

TEST_CASE("two nodes that work on different parts of a file stop recalling each other") {
  SimCluster cluster(1);
  cluster.boot();
  const OpenFile low = create_file(cluster, 1, "disk");
  low.resize(8 * kMiB);
  const OpenFile high = open_file(cluster, 2, "disk");
  const auto frames_for_100_turns = [&] {
    const std::uint64_t before = cluster.network().frames();
    for (int turn = 0; turn < 100; ++turn) {
      low.write(cluster.loop().below(1024) * kBlockBytes, kBlockBytes, 'l');
      high.write((1024 + cluster.loop().below(1024)) * kBlockBytes, kBlockBytes, 'h');
    }
    return cluster.network().frames() - before;
  };
  frames_for_100_turns();
  REQUIRE(frames_for_100_turns() < 40);
}

TEST_CASE("blocks written in any order end up side by side") {
  SimCluster cluster(1);
  cluster.boot();
  const OpenFile file = create_file(cluster, 1, "disk");
  file.resize(4 * kMiB);
  std::vector<std::uint64_t> blocks(4 * kMiB / kBlockBytes);
  std::iota(blocks.begin(), blocks.end(), 0);
  std::ranges::shuffle(blocks, std::mt19937_64(1));
  for (const std::uint64_t block : blocks) file.write(block * kBlockBytes, kBlockBytes, 'x');
  REQUIRE(value_of(cluster.run(cluster.client(2).extents(file.inode, 0))).size() <= 4);
  REQUIRE(file.attributes().blocks == blocks.size());
}

TEST_CASE("a file of more extents than one message holds is read, cut and freed in steps") {
  constexpr std::uint64_t kTeeth = 5000;
  SimCluster cluster(1);
  cluster.boot();
  const std::uint64_t empty = free_bytes(cluster);
  const OpenFile file = create_file(cluster, 1, "comb");
  write_comb(file, kTeeth);
  const OpenFile reader = open_file(cluster, 2, "comb", {});
  for (const std::uint64_t tooth : {std::uint64_t{0}, kTeeth - 2, std::uint64_t{4096}}) {
    REQUIRE(reader.read(2 * tooth * kBlockBytes, 2) ==
            std::string{static_cast<char>('a' + tooth % 26), '\0'});
  }

  file.resize(2 * kBlockBytes * 2000);
  SECTION("the coordinator lives") {}
  SECTION("the coordinator dies before it has freed all that was cut off") {
    cluster.kill(0);
    cluster.start_all();
  }
  file.resize(2 * kBlockBytes * kTeeth);
  REQUIRE(reader.read(2 * kBlockBytes * 2000, 1) == std::string(1, '\0'));
  REQUIRE(reader.attributes().blocks == 2000);

  file.close();
  reader.close();
  REQUIRE_OK(cluster.run(cluster.client(0).unlink(kRootInode, "comb")));
  REQUIRE(free_bytes(cluster) == empty);
  REQUIRE(sound_audit(cluster).extents == 0);
}

TEST_CASE("a deleted file lasts while any node has it open, also through a takeover") {
  SimCluster cluster(1);
  cluster.boot();
  const OpenFile file = create_file(cluster, 1, "doomed");
  file.write(0, 3, 'a');
  const OpenFile reader = open_file(cluster, 2, "doomed", {});
  file.close();
  REQUIRE_OK(cluster.run(cluster.client(0).unlink(kRootInode, "doomed")));
  cluster.stop(0);
  cluster.start_all();
  cluster.loop().run_for(60s);
  REQUIRE(reader.read(0, 10) == "aaa");
  REQUIRE(reader.attributes().links == 0);

  reader.close();
  cluster.loop().run_for(40s);
  REQUIRE(sound_audit(cluster).counters.inodes == 1);
}

TEST_CASE("a volume is full only when other nodes' pools are used up too") {
  SimCluster cluster(1, {.target = {.size_bytes = 128 * kMiB}});
  cluster.boot();
  const OpenFile sparse = create_file(cluster, 2, "sparse");
  for (std::uint64_t window = 1; window < 20; ++window) sparse.write(window * kMiB, 1, 's');
  const std::uint64_t promised = free_bytes(cluster);

  const OpenFile file = create_file(cluster, 1, "filler");
  std::uint64_t written = 0;
  for (const std::uint64_t step : {kMiB, kBlockBytes}) {
    Status status;
    while ((status = file.try_write(written, step, 'f')).ok()) written += step;
    REQUIRE(status.is(Errc::kNoSpace));
  }
  REQUIRE(written == promised);
  REQUIRE(free_bytes(cluster) == 0);
  file.write(0, kMiB, 'o');

  file.close();
  REQUIRE_OK(cluster.run(cluster.client(0).unlink(kRootInode, "filler")));
  sparse.write(50 * kMiB, 8 * kMiB, 'n');
  sound_audit(cluster);
}

TEST_CASE("a LUN of 64 TiB takes no more writes to format than a small one") {
  SimCluster small(1);
  SimCluster large(1, {.target = {.size_bytes = 64 * kTiB}});
  REQUIRE_OK(small.format());
  REQUIRE_OK(large.format());
  REQUIRE(large.target().counters().writes == small.target().counters().writes);
  large.start_all();
  REQUIRE(free_bytes(large) > 64 * kTiB - 64 * kMiB);
  const OpenFile file = create_file(large, 1, "far");
  file.write(kMaxFileBytes - 1, 1, 'z');
  REQUIRE(open_file(large, 2, "far").read(kMaxFileBytes - 2, 9) == std::string{'\0', 'z'});
  REQUIRE(file.try_write(kMaxFileBytes, 1, 'z').is(Errc::kFileTooLarge));
}

}  // namespace covol::test
