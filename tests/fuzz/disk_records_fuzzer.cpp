// The records on a LUN: damaged as they lie, or damaged under a checksum that holds.
#include "format/label.h"
#include "format/layout.h"
#include "format/roster.h"
#include "format/segment_table.h"
#include "format/slot.h"
#include "fuzz/fuzzing.h"

namespace covol::test {
namespace {

const Uuid kVolume = Uuid::from_words(2, 2);

// Every read begins with the same bytes.
class OneRecordDisk final : public DiskReader {
 public:
  OneRecordDisk(const RecordKind& kind, const Bytes& example, FuzzedDataProvider& input) {
    if (input.ConsumeBool()) {
      stored_ = seal(kind, {1, damaged(example, input)});
    } else {
      Bytes sealed = seal(kind, {1, example});
      sealed.resize(example.size() + kEnvelopeBytes);
      stored_ = damaged(std::move(sealed), input);
    }
  }

  Task<Status> read(DiskOffset, ByteSpan data) override {
    std::copy_n(stored_.data(), std::min(stored_.size(), data.size()), data.data());
    co_return Status{};
  }

 private:
  static constexpr std::size_t kEnvelopeBytes = 28;
  Bytes stored_;
};

template <typename T>
T run_at_once(Task<T> task) {
  const bool ended = task.await_ready();
  INVARIANT(ended);
  return task.await_resume();
}

void fuzz_label(FuzzedDataProvider& input) {
  const Label example{.volume = kVolume, .lun_id = "naa.6000", .name = "Volume1"};
  OneRecordDisk disk({"COVOLLBL", "label", Uuid{}}, encode(example), input);
  const Result<Label> label = run_at_once(read_label(disk));
  if (!label.ok()) return;
  INVARIANT(label->format_version == kFormatVersion && label->features == 0);
  check_round_trip(*label);
}

// A node's id picks its slot, so one that is out of range would end the process later.
void fuzz_roster(FuzzedDataProvider& input) {
  const Roster example{Epoch{3}, NodeId{1}, Incarnation{5}, {{NodeId{1}, Incarnation{4}, false}}};
  OneRecordDisk disk({"COVOLRST", "roster", kVolume}, encode(example), input);
  MirrorState state;
  const Result<Roster> roster = run_at_once(read_roster(disk, kVolume, state));
  if (!roster.ok()) return;
  INVARIANT(raw(roster->coordinator) < kMaxNodes);
  for (const RosterEntry& entry : roster->entries) INVARIANT(raw(entry.node) < kMaxNodes);
  check_round_trip(*roster);
}

void fuzz_slot(FuzzedDataProvider& input) {
  const Slot example{.process = 1, .counter = 2, .successor = NodeId{3}};
  OneRecordDisk disk({"COVOLHBT", "heartbeat", kVolume}, encode(example), input);
  const Result<Slot> slot = run_at_once(read_slot(disk, kVolume, NodeId{0}));
  INVARIANT(slot.ok());
  check_round_trip(*slot);
}

void fuzz_segment_table(FuzzedDataProvider& input) {
  const SegmentTable example{{{2048, 2100}, {4000, 4100}}, {{2100, 2200}}};
  OneRecordDisk disk({"COVOLSEG", "segment table", kVolume}, encode(example), input);
  MirrorState state;
  const Result<SegmentTable> table = run_at_once(read_segment_table(disk, kVolume, state));
  if (!table.ok()) return;
  std::vector<Range> segments = table->database;
  segments.insert(segments.end(), table->log.begin(), table->log.end());
  std::ranges::sort(segments, {}, &Range::begin);
  std::uint64_t free_from = layout::kFirstBlock;
  for (const Range segment : segments) {
    INVARIANT(segment.begin >= free_from && !segment.empty());
    free_from = segment.end;
  }
  check_round_trip(*table);
}

void fuzz(FuzzedDataProvider& input) {
  input.PickValueInArray({&fuzz_label, &fuzz_roster, &fuzz_slot, &fuzz_segment_table})(input);
}

}  // namespace
}  // namespace covol::test

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  FuzzedDataProvider input(data, size);
  covol::test::fuzz(input);
  return 0;
}
