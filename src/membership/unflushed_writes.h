// A checksum of each sector that was written and not yet flushed, to find out whether the array
// still has it.
#pragma once

#include <deque>
#include <map>

#include "lun/disk.h"
#include "runtime/loop.h"

namespace covol {

struct SectorWrite {
  std::uint64_t first_sector = 0;
  std::vector<std::uint64_t> checksums;
};

struct WriteLedger {
  void end(std::uint64_t ticket, bool has_landed);

  std::map<std::uint64_t, SectorWrite> in_flight;  // By ticket.
  std::deque<SectorWrite> landed;                  // In the order in which they ended.
};

// Hears of each change of a ledger, and so can make it again.
class WriteWitness {
 public:
  virtual ~WriteWitness() = default;

  virtual void write_began(std::uint64_t ticket, const SectorWrite& write) = 0;
  virtual void write_ended(std::uint64_t ticket, bool has_landed) = 0;
  // All but the last `left` of those that have landed are durable.
  virtual void writes_flushed(std::uint64_t left) = 0;
};

class UnflushedWrites {
 public:
  // The witness may be null.
  UnflushedWrites(std::uint32_t sector_bytes, WriteWitness* witness)
      : sector_bytes_(sector_bytes), witness_(witness) {}

  // Goes on from an earlier process. Each of its writes in flight may have landed or not.
  void inherit(WriteLedger ledger);
  // Once what was inherited is flushed, and before any other write.
  void forget_inherited();
  // Tells the witness all over again.
  void recount() const;

  // Before it is sent. Returns its ticket.
  std::uint64_t begin(DiskOffset offset, std::span<const ByteView> parts);
  void end(std::uint64_t ticket, bool has_landed);
  // How many have ever landed.
  [[nodiscard]] std::uint64_t added() const { return forgotten_ + ledger_.landed.size(); }
  // The first `count` of those are durable.
  void forget(std::uint64_t count);
  [[nodiscard]] bool empty() const { return ledger_.landed.empty(); }

  // Reads them back. Fails unless each sector is as it was last written. Nothing may begin, end or
  // be forgotten meanwhile.
  Task<Status> verify(Loop& loop, DiskReader& disk) const;

 private:
  [[nodiscard]] std::vector<std::uint64_t> checksums_of(std::span<const ByteView> parts) const;
  [[nodiscard]] bool is_in_flight(std::uint64_t sector, std::uint64_t its_checksum) const;
  Task<Status> verify_part(DiskReader& disk, const SectorWrite& write, std::uint64_t first_sector,
                           std::uint64_t sectors) const;

  std::uint32_t sector_bytes_;
  WriteWitness* witness_;
  std::uint64_t last_ticket_ = 0;
  std::uint64_t forgotten_ = 0;
  WriteLedger ledger_;
};

}  // namespace covol
