// Shared-write grants, and the read cache.
#include "sim/scenario.h"

namespace covol::test {
namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t kBlocks = 256;

// Returns how many frames it took.
std::uint64_t overwrite_in_turns(const OpenFile& a, const OpenFile& b, int turns) {
  SimCluster& cluster = a.cluster;
  const std::uint64_t before = cluster.network().frames();
  for (int turn = 0; turn < turns; ++turn) {
    a.write(cluster.loop().below(kBlocks) * kBlockBytes, kBlockBytes, 'a');
    b.write(cluster.loop().below(kBlocks) * kBlockBytes, kBlockBytes, 'b');
  }
  return cluster.network().frames() - before;
}

bool is_shared(const OpenFile& file) {
  const FileHolders holders = value_of(file.cluster.run(file.client.holders(file.inode)));
  return std::ranges::any_of(holders.openers, &Opener::shares);
}

CacheUsage cache_of(SimCluster& cluster, std::size_t node) {
  return cluster.volume(node).state().cache;
}

}  // namespace

TEST_CASE("two nodes that overwrite one preallocated file stop recalling each other") {
  const bool written = GENERATE(true, false);
  SimCluster cluster(1, {.cache_bytes = kMiB});
  cluster.boot();
  const OpenFile a = create_file(cluster, member(cluster, 0), "disk");
  a.reserve(0, kBlocks * kBlockBytes);
  if (written) a.write(0, kBlocks * kBlockBytes, 'x');
  const OpenFile b = open_file(cluster, member(cluster, 1), "disk");
  REQUIRE(overwrite_in_turns(a, b, 60) > 60);
  REQUIRE(overwrite_in_turns(a, b, 300) < 40);

  for (std::uint64_t block = 0; block < kBlocks; block += 7) {
    const std::uint64_t offset = block * kBlockBytes;
    const std::string old = b.read(offset, kBlockBytes);
    a.write(offset + 512, 512, 'c');
    b.write(offset + 1024, 512, 'd');
    const std::string both = old.substr(0, 512) + std::string(512, 'c') + std::string(512, 'd');
    REQUIRE(a.read(offset, both.size()) == both);
    REQUIRE(b.read(offset, both.size()) == both);
  }
  a.sync();
  REQUIRE(a.attributes().blocks == kBlocks);
  sound_audit(cluster);
}

TEST_CASE("a read of a reserved block costs the sharers that block, and not their whole grants") {
  SimCluster cluster(1);
  cluster.boot();
  const OpenFile a = create_file(cluster, member(cluster, 0), "disk");
  a.reserve(0, 2 * kBlocks * kBlockBytes);
  const OpenFile b = open_file(cluster, member(cluster, 1), "disk");
  overwrite_in_turns(a, b, 400);
  for (const std::uint64_t block : {kBlocks + 9, kBlocks / 2 * 3, kBlocks + 1}) {
    REQUIRE(a.read(block * kBlockBytes, 1) == std::string(1, '\0'));
  }
  REQUIRE(overwrite_in_turns(a, b, 2) == 0);
}

TEST_CASE("a lost session costs no error where another node has overwritten what was written") {
  SimCluster cluster(1);
  cluster.boot();
  const std::size_t node = member(cluster, 0);
  const OpenFile a = create_file(cluster, node, "disk");
  a.write(0, kBlocks * kBlockBytes, 'x');
  const OpenFile b = open_file(cluster, member(cluster, 1), "disk");
  overwrite_in_turns(a, b, 100);
  REQUIRE(is_shared(a));
  a.write(0, kBlockBytes, 'a');
  b.write(0, kBlockBytes, 'b');
  cluster.initiator(node).drop_sessions();
  a.sync();
  REQUIRE(a.read(0, 1) == "b");
}

TEST_CASE("a shared write that waited for its turn goes by the map as it is then") {
  SimCluster cluster(1);
  cluster.boot();
  const OpenFile a = create_file(cluster, member(cluster, 0), "disk");
  a.write(0, kBlocks * kBlockBytes, 'x');
  overwrite_in_turns(a, open_file(cluster, member(cluster, 1), "disk"), 100);
  cluster.target().delay_each_write(
      [](const SimWrite& write) { return write.data.back() == std::byte{'s'} ? 300ms : 0ms; });
  const PendingWrite slow(a, 10 * kBlockBytes, 2 * kBlockBytes, 's');
  PendingWrite behind(a, 5 * kBlockBytes, 6 * kBlockBytes, 'b');
  a.punch(0, 8 * kBlockBytes);
  a.sync();
  REQUIRE_FALSE(behind.has_ended());
  REQUIRE_OK(behind.await());
  REQUIRE(a.read(5 * kBlockBytes, 1) == "b");
}

TEST_CASE("a node that is left alone with a shared file caches it again") {
  SimCluster cluster(1, {.cache_bytes = kMiB});
  cluster.boot();
  const std::size_t node = member(cluster, 0);
  const OpenFile a = create_file(cluster, node, "disk");
  a.write(0, kBlocks * kBlockBytes, 'x');
  const OpenFile b = open_file(cluster, member(cluster, 1), "disk");
  overwrite_in_turns(a, b, 100);
  cluster.loop().run_for(35s);
  REQUIRE(a.read(0, 1) == a.read(0, 1));
  REQUIRE(cache_of(cluster, node).hits == 1);
}

TEST_CASE("the read cache answers without the LUN on every route, until another node writes") {
  const VolumeMode mode =
      GENERATE(VolumeMode::kDirect, VolumeMode::kBlockRedirected, VolumeMode::kFileRedirected);
  SimCluster cluster(1);
  cluster.boot();
  const std::size_t node = member(cluster, 0);
  const OpenFile writer = create_file(cluster, member(cluster, 1), "disk");
  writer.write(0, 10000, 'a');
  if (mode == VolumeMode::kBlockRedirected) cluster.initiator(node).set_cut(0, true);
  if (mode == VolumeMode::kFileRedirected) cluster.volume(node).set_redirection("a test");
  REQUIRE(comes_to(cluster, node, mode, 10s));
  const OpenFile reader = open_file(cluster, node, "disk");
  REQUIRE(reader.read(0, 1) == "a");
  REQUIRE(cache_of(cluster, node).misses == 0);

  cluster.volume(node).set_cache_size(kMiB);
  REQUIRE(reader.read(100, 20000) == std::string(9900, 'a'));
  cluster.loop().run_for(40s);
  REQUIRE(time_of(cluster, [&] { REQUIRE(reader.read(9000, 2000) == std::string(1000, 'a')); }) ==
          0s);
  REQUIRE(cache_of(cluster, node).hits == 1);
  writer.write(9999, 2, 'b');
  REQUIRE(reader.read(9998, 10) == "abb");
  reader.write(9998, 1, 'c');
  REQUIRE(reader.read(9998, 10) == "cbb");
  writer.punch(0, 20000);
  REQUIRE(reader.read(9998, 10) == std::string(3, '\0'));
}

TEST_CASE("a read that overlaps a write leaves nothing old in the cache") {
  SimCluster cluster(1, {.cache_bytes = kMiB});
  cluster.boot();
  const OpenFile file = create_file(cluster, member(cluster), "disk");
  file.write(0, kBlockBytes, 'a');
  Bytes scratch(kBlockBytes);
  for (int round = 0; round < 200; ++round) {
    const char fill = static_cast<char>('b' + round % 20);
    file.write(0, 512, '-');
    std::optional<Pending<Result<std::size_t>>> read;
    if (round % 2 == 0) read.emplace(cluster, file.client.read(file.handle, 0, scratch));
    PendingWrite write(file, 0, kBlockBytes, fill);
    if (!read) read.emplace(cluster, file.client.read(file.handle, 0, scratch));
    REQUIRE_OK(write.await());
    read.reset();
    REQUIRE(file.read(0, 1) == std::string(1, fill));
  }
}

}  // namespace covol::test
