#include "client/legacy.h"

#include "platform/files.h"
#include "support/catch.h"
#include "support/loop/sim_loop.h"

namespace covol::test {
namespace {

// As hand-over format 1 has it, with every kind of record. Every later release must read it.
Bytes first_format() {
  const std::string text =
      value_of(read_whole_file(COVOL_SOURCE_DIR "/tests/images/journal1.bin", kMiB));
  const ByteView bytes = std::as_bytes(std::span(text));
  return {bytes.begin(), bytes.end()};
}

TEST_CASE("a journal of the first format is read whole") {
  SimLoop loop(1);
  const Legacy legacy = read_legacy(loop, first_format()).value_or(Legacy{});
  CHECK((legacy.life.process == 99 && legacy.life.restarts == 2 && legacy.rested));
  CHECK((legacy.incarnation == Incarnation{5} && legacy.leadership.epoch == Epoch{3}));
  REQUIRE((legacy.handles.size() == 1 && legacy.calls.size() == 1 && legacy.files.size() == 1));
  const kept::Opened& handle = legacy.handles.at(HandleId{1});
  CHECK((handle.mode.writable && handle.mode.keeper == HandleKeeper::kExport && !handle.lost));
  CHECK(
      (handle.mode.call == CallId{40} && handle.opener.name == "qemu" && handle.note.name == "vm"));
  CHECK(legacy.calls.at(CallId{50}).request == 9);
  CHECK(legacy.unconfirmed.at(InodeId{8}) == kept::Unconfirmed::Stage::kLost);

  const File& file = *legacy.files.at(handle.inode);
  CHECK(file.readable.ranges() == std::vector<Range>{{0, 100}});
  CHECK(file.writable.ranges() == std::vector<Range>{{0, 50}});
  CHECK(file.uncommitted.ranges() == std::vector<Range>{{4, 7}});
  CHECK(file.extents.within(Range::all()) == std::vector<Extent>{{4, 600, 1}, {6, 602, 1}});
  CHECK((file.size_bytes == 7 * kBlockBytes && file.committed_size_bytes == 2 * kBlockBytes));
  CHECK((file.is_dirty() && file.privileged && file.receipts.at(0).offset == 77));
  CHECK(file.locks.owners.at({LockFamily::kRecord, 6}).set.exclusive.total() == 1);

  REQUIRE((legacy.writes.landed.size() == 1 && legacy.writes.in_flight.size() == 1));
  CHECK(legacy.writes.landed.front().first_sector == 90);
  CHECK(legacy.writes.in_flight.at(3).checksums == std::vector<std::uint64_t>{11, 12});
}

TEST_CASE("a journal that is empty, cut short, or has an unknown record is not used") {
  SimLoop loop(1);
  Bytes journal = first_format();
  CHECK_FALSE(read_legacy(loop, {}).has_value());
  CHECK_FALSE(read_legacy(loop, ByteView(journal).first(journal.size() - 1)).has_value());
  journal.insert(journal.end(), 5, std::byte{});
  journal[journal.size() - 5] = std::byte{std::variant_size_v<kept::Entry>};
  CHECK_FALSE(read_legacy(loop, journal).has_value());
}

}  // namespace
}  // namespace covol::test
