#include "format/slot.h"

#include "format/envelope.h"
#include "format/layout.h"

namespace covol {
namespace {

RecordKind kind_of(const Uuid& volume) { return {"COVOLHBT", "heartbeat", volume}; }

}  // namespace

Bytes seal_slot(const Uuid& volume, const Slot& slot) {
  return seal(kind_of(volume), {0, encode(slot)});
}

Task<Result<std::vector<Slot>>> read_slots(DiskReader& disk, Uuid volume, NodeId first,
                                           std::size_t count) {
  INVARIANT(raw(first) + count <= kMaxNodes);
  Bytes blocks(count * kBlockBytes);
  const Status read = co_await disk.read(layout::heartbeat_of(first), blocks);
  if (!read.ok()) co_return read.error().within("reading heartbeats");
  std::vector<Slot> slots(count);
  for (std::size_t i = 0; i < count; ++i) {
    const auto found =
        unseal(kind_of(volume), ByteView(blocks).subspan(i * kBlockBytes, kBlockBytes));
    if (found.ok()) slots[i] = decode<Slot>(found->payload).value_or(Slot{});
  }
  co_return slots;
}

Task<Result<Slot>> read_slot(DiskReader& disk, Uuid volume, NodeId node) {
  const Result<std::vector<Slot>> slots = co_await read_slots(disk, volume, node, 1);
  if (!slots.ok()) co_return slots.error();
  co_return slots->front();
}

}  // namespace covol
