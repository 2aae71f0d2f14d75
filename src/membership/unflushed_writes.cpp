#include "membership/unflushed_writes.h"

#include "base/checksum.h"
#include "base/range_set.h"
#include "lun/split.h"
#include "runtime/sync.h"

namespace covol {
namespace {

constexpr std::size_t kReadsAtOnce = 32;

}  // namespace

void WriteLedger::end(std::uint64_t ticket, bool has_landed) {
  auto write = in_flight.extract(ticket);
  if (write && has_landed) landed.push_back(std::move(write.mapped()));
}

void UnflushedWrites::inherit(WriteLedger ledger) {
  ledger_ = std::move(ledger);
  if (!ledger_.in_flight.empty()) last_ticket_ = ledger_.in_flight.rbegin()->first;
}

void UnflushedWrites::forget_inherited() {
  while (!ledger_.in_flight.empty()) end(ledger_.in_flight.begin()->first, false);
}

void UnflushedWrites::recount() const {
  if (witness_ == nullptr) return;
  for (const SectorWrite& write : ledger_.landed) {
    witness_->write_began(0, write);
    witness_->write_ended(0, true);
  }
  for (const auto& [ticket, write] : ledger_.in_flight) witness_->write_began(ticket, write);
}

std::uint64_t UnflushedWrites::begin(DiskOffset offset, std::span<const ByteView> parts) {
  SectorWrite write{raw(offset) / sector_bytes_, checksums_of(parts)};
  ++last_ticket_;
  if (witness_ != nullptr) witness_->write_began(last_ticket_, write);
  ledger_.in_flight.emplace_hint(ledger_.in_flight.end(), last_ticket_, std::move(write));
  return last_ticket_;
}

void UnflushedWrites::end(std::uint64_t ticket, bool has_landed) {
  ledger_.end(ticket, has_landed);
  if (witness_ != nullptr) witness_->write_ended(ticket, has_landed);
}

std::vector<std::uint64_t> UnflushedWrites::checksums_of(std::span<const ByteView> parts) const {
  std::vector<std::uint64_t> checksums;
  checksums.reserve(total_bytes(parts) / sector_bytes_);
  Bytes joined;  // A sector that begins in one part and ends in another.
  for (ByteView part : parts) {
    while (!part.empty()) {
      ByteView piece = part.first(std::min(part.size(), sector_bytes_ - joined.size()));
      part = part.subspan(piece.size());
      if (piece.size() < sector_bytes_) {
        joined.insert(joined.end(), piece.begin(), piece.end());
        piece = joined;
      }
      if (piece.size() < sector_bytes_) continue;
      checksums.push_back(checksum(piece));
      joined.clear();
    }
  }
  return checksums;
}

void UnflushedWrites::forget(std::uint64_t count) {
  for (; forgotten_ < count; ++forgotten_) ledger_.landed.pop_front();
  if (witness_ != nullptr) witness_->writes_flushed(ledger_.landed.size());
}

bool UnflushedWrites::is_in_flight(std::uint64_t sector, std::uint64_t its_checksum) const {
  return std::ranges::any_of(ledger_.in_flight, [&](const auto& entry) {
    const SectorWrite& write = entry.second;
    const std::uint64_t index = sector - write.first_sector;
    return index < write.checksums.size() && write.checksums[index] == its_checksum;
  });
}

Task<Status> UnflushedWrites::verify_part(DiskReader& disk, const SectorWrite& write,
                                          std::uint64_t first_sector, std::uint64_t sectors) const {
  Bytes found(sectors * sector_bytes_);
  Status read = co_await disk.read(DiskOffset{first_sector * sector_bytes_}, found);
  if (!read.ok()) co_return read;
  for (std::uint64_t i = 0; i < sectors; ++i) {
    const std::uint64_t sum = checksum(ByteView(found).subspan(i * sector_bytes_, sector_bytes_));
    if (sum != write.checksums[first_sector - write.first_sector + i] &&
        !is_in_flight(first_sector + i, sum)) {
      co_return Error{Errc::kIo, "the array has lost writes from its cache"};
    }
  }
  co_return Status{};
}

Task<Status> UnflushedWrites::verify(Loop& loop, DiskReader& disk) const {
  const std::deque<SectorWrite>& writes = ledger_.landed;
  RangeSet overwritten;
  for (auto write = writes.rbegin(); write != writes.rend();) {
    std::vector<Task<Status>> reads;
    for (; write != writes.rend() && reads.size() < kReadsAtOnce; ++write) {
      const Range sectors{write->first_sector, write->first_sector + write->checksums.size()};
      for (const Range part : overwritten.gaps(sectors)) {
        reads.push_back(verify_part(disk, *write, part.begin, part.size()));
      }
      overwritten.add(sectors);
    }
    Status verified = co_await run_all(loop, std::move(reads));
    if (!verified.ok()) co_return verified;
  }
  co_return Status{};
}

}  // namespace covol
