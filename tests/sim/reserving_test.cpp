// Reserved space, holes, and thin arrays.
#include "client/sparse.h"
#include "lun/scsi.h"
#include "sim/scenario.h"
#include "support/target/replies.h"

namespace covol::test {
namespace {

using namespace std::chrono_literals;

const ClusterShape kUnmapping{.target = {.size_bytes = 128 * kMiB, .max_unmap_bytes = kMiB}};

std::optional<std::uint64_t> seek_in(const OpenFile& file, std::uint64_t offset, bool to_data) {
  return value_of(file.cluster.run(seek(file.client, file.handle, offset, to_data)));
}

// Returns how much it took.
std::uint64_t fill_volume(const OpenFile& file) {
  std::uint64_t size = 0;
  for (const std::uint64_t step : {4 * kMiB, 64 * kKiB, kBlockBytes}) {
    Status status;
    while ((status = file.try_change_space(SpaceChange::Kind::kReserve, size, step)).ok())
      size += step;
    REQUIRE(status.is(Errc::kNoSpace));
  }
  return size;
}

}  // namespace

TEST_CASE("reserved space reads as zeros, counts as used, and is a hole until it is written") {
  SimCluster cluster(1);
  cluster.boot();
  const OpenFile a = create_file(cluster, 1, "disk");
  a.reserve(0, kMiB);
  a.reserve(kMiB, kMiB, true);
  const OpenFile b = open_file(cluster, 2, "disk");
  REQUIRE(b.attributes().size_bytes == kMiB);
  REQUIRE(b.attributes().blocks == 512);
  a.write(5000, 1, 'a');
  REQUIRE(seek_in(b, 0, true) == 4096);
  REQUIRE(seek_in(b, 4097, false) == 8192);
  REQUIRE(seek_in(b, 8192, true) == std::nullopt);
  REQUIRE(seek_in(b, kMiB, false) == std::nullopt);
  REQUIRE(b.read(0, 8192) == std::string(5000, '\0') + 'a' + std::string(3191, '\0'));
  b.write(kMiB + 9000, 1, 'b');
  REQUIRE(a.read(kMiB, 9001) == std::string(9000, '\0') + 'b');
  REQUIRE(a.attributes().blocks == 512);
  a.punch(0, kMaxFileBytes);
  REQUIRE(b.attributes().blocks == 0);
  b.sync();
  REQUIRE(sound_audit(cluster).extents == 0);
}

TEST_CASE("a reservation that cannot fit takes nothing") {
  SimCluster cluster(1);
  cluster.boot();
  const OpenFile file = create_file(cluster, 1, "disk");
  REQUIRE(file.try_change_space(SpaceChange::Kind::kReserve, 0, kGiB).is(Errc::kNoSpace));
  REQUIRE(file.attributes().blocks == 0);
  file.reserve(0, 150 * kMiB);
  REQUIRE(file.try_change_space(SpaceChange::Kind::kReserve, 140 * kMiB, 100 * kMiB)
              .is(Errc::kNoSpace));
  REQUIRE(file.attributes().blocks * kBlockBytes == 150 * kMiB);
  file.reserve(10 * kMiB, 160 * kMiB);
}

TEST_CASE(
    "on a full volume reserved space can be written in any pattern, and punching makes room") {
  SimCluster cluster(1, kUnmapping);
  cluster.boot();
  const OpenFile idle = create_file(cluster, 2, "idle");
  idle.write(0, 1, 'i');
  const OpenFile file = create_file(cluster, 1, "disk");
  const std::uint64_t size = fill_volume(file);
  REQUIRE(size > 72 * kMiB);
  REQUIRE(idle.try_write(kBlockBytes, 1, 'i').is(Errc::kNoSpace));
  for (std::uint64_t at = 0; at < 8 * kMiB; at += 2 * kBlockBytes) file.write(at, 1, 'x');
  file.sync();
  file.punch(16 * kMiB, 8 * kMiB);
  idle.write(kBlockBytes, 4 * kMiB, 'i');
  idle.sync();
  sound_audit(cluster);
}

TEST_CASE("space reserved past the end of an open, deleted file stays its own across a takeover") {
  SimCluster cluster(1);
  cluster.boot();
  const OpenFile file = create_file(cluster, member(cluster), "gone");
  file.reserve(0, kMiB, true);
  file.sync();
  REQUIRE_OK(cluster.run(file.client.unlink(kRootInode, "gone")));
  cluster.kill(cluster.coordinator().value_or(0));
  cluster.loop().run_for(10s);
  file.write(0, kMiB, 'a');
  file.sync();
  sound_audit(cluster);
}

TEST_CASE("zeroing many extents commits as it goes, so that no transaction replaces them all") {
  SimCluster cluster(1);
  cluster.boot();
  const OpenFile file = create_file(cluster, member(cluster), "disk");
  file.reserve(0, 16 * kMiB);
  for (std::uint64_t at = 0; at < 16 * kMiB; at += 2 * kBlockBytes) file.write(at, 1, 'x');
  file.sync();
  REQUIRE(sound_audit(cluster).extents == 4096);
  REQUIRE_OK(file.try_change_space(SpaceChange::Kind::kZero, 0, 16 * kMiB));
  REQUIRE(sound_audit(cluster).extents <= 1100);
}

TEST_CASE("a punch waits for the reads of the blocks that it frees") {
  SimCluster cluster(1);
  cluster.boot();
  const OpenFile file = create_file(cluster, member(cluster), "disk");
  file.write(0, kBlockBytes, 'a');
  file.sync();
  Bytes data(kBlockBytes);
  Pending read(cluster, file.client.read(file.handle, 0, data));
  file.punch(0, kBlockBytes);
  REQUIRE(read.has_ended());
}

TEST_CASE("a copy keeps holes, also over data, and a hole of 4 GiB is copied in bounded calls") {
  SimCluster cluster(1);
  cluster.boot();
  const OpenFile from = create_file(cluster, 1, "from");
  const OpenFile to = create_file(cluster, 1, "to");
  from.write(3, 5000, 'a');
  from.resize(4 * kGiB + 1);
  to.write(0, 64 * kKiB, 'o');
  std::uint64_t done = 0;
  for (std::uint64_t count = 1; count > 0; done += count) {
    count = value_of(
        cluster.run(copy_range(to.client, {from.handle, done, to.handle, done, UINT64_MAX})));
    REQUIRE(count <= kGiB);
  }
  REQUIRE(done == 4 * kGiB + 1);
  REQUIRE(to.attributes().size_bytes == done);
  REQUIRE(to.attributes().blocks == 2);
  REQUIRE(to.read(0, 64 * kKiB) == from.read(0, 64 * kKiB));
}

TEST_CASE("freed space is unmapped only where that is allowed") {
  const bool allowed = GENERATE(true, false);
  SimCluster cluster(1, kUnmapping);
  cluster.boot();
  for (std::size_t node = 0; node < cluster.size(); ++node)
    cluster.volume(node).set_unmapping(allowed);
  const std::uint64_t at_first = free_bytes(cluster);
  const OpenFile file = create_file(cluster, 1, "disk");
  file.write(0, 6 * kMiB, 'a');
  file.punch(0, kMiB);
  file.resize(4 * kMiB);
  file.close();
  REQUIRE_OK(cluster.run(file.client.unlink(kRootInode, "disk")));
  REQUIRE(free_bytes(cluster) == at_first);
  REQUIRE(cluster.target().counters().unmapped_bytes == (allowed ? 6 * kMiB : 0));
  REQUIRE(sound_audit(cluster).counters.discarded_blocks == 0);
}

TEST_CASE("a late UNMAP wipes nothing that was written since, even if its sender dies") {
  const bool dies = GENERATE(false, true);
  SimCluster cluster(1, kUnmapping);
  cluster.boot();
  const std::size_t owner = cluster.coordinator().value_or(0);
  const OpenFile file = create_file(cluster, member(cluster), "disk");
  const std::uint64_t size = fill_volume(file);
  cluster.target().delay_each_write([](const SimWrite& write) {
    return write.data.front() == kUnmappedByte && write.data.back() == kUnmappedByte ? 3s : 0s;
  });
  file.punch(0, kMiB);
  file.sync();
  cluster.loop().run_for(600ms);
  REQUIRE(cluster.target().counters().unmapped_bytes > 0);
  if (dies) cluster.kill(owner);
  std::uint64_t written = 0;
  while (file.try_write(size + kBlockBytes + written, kBlockBytes, 'n').ok())
    written += kBlockBytes;
  REQUIRE(written > kMiB / 2);
  file.sync();
  cluster.loop().run_for(10s);
  REQUIRE(file.read(size + kBlockBytes, written) == std::string(written, 'n'));
  sound_audit(cluster);
}

TEST_CASE("a thin array that runs out gives ENOSPC, and the volume works on") {
  SimCluster cluster(1);
  RangeSet stored;
  bool full = false;
  cluster.target().intercept([&](const ScsiCommand& command) -> std::optional<ScsiReply> {
    if (command.cdb[0] != raw(scsi::Opcode::kWrite16)) return std::nullopt;
    const ByteView cdb = std::as_bytes(std::span(command.cdb));
    const Range sectors{scsi::load(cdb, 2, 8), scsi::load(cdb, 2, 8) + scsi::load(cdb, 10, 4)};
    if (full && !stored.covers(sectors))
      return check_condition(scsi::kSenseDataProtect, 0x27, 0x07);
    stored.add(sectors);
    return std::nullopt;
  });
  cluster.boot();
  const OpenFile file = create_file(cluster, member(cluster), "disk");
  file.write(0, kMiB, 'a');
  full = true;
  REQUIRE(file.try_write(kMiB, 1, 'b').is(Errc::kNoSpace));
  file.write(0, kMiB, 'c');
  file.sync();

  // Until the catalog would have to grow.
  const XattrChange bulk{"user.bulk", Bytes(kMaxXattrValueBytes)};
  const auto add_bulk = [&](const std::string& name) {
    const Result<Attributes> made =
        cluster.run(file.client.create(kRootInode, name, {kTypeRegular}));
    return made.ok() ? cluster.run(file.client.change_xattr(made->inode, bulk)) : status_of(made);
  };
  Status status;
  for (int count = 0; status.ok() && count < 200; ++count) status = add_bulk(std::to_string(count));
  REQUIRE(status.is(Errc::kNoSpace));
  REQUIRE_OK(cluster.run(file.client.unlink(kRootInode, "0")));

  full = false;
  REQUIRE_OK(add_bulk("more"));
  file.write(kMiB, 1, 'b');
  file.sync();
  REQUIRE(count_events(cluster, EventKind::kTookOver) == 1);
  sound_audit(cluster);
  cluster.target().intercept({});
}

}  // namespace covol::test
