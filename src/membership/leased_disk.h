// The LUN as the holder of one lease uses it. It asks the lease before each write is sent and after
// each read returns, and keeps track of what a flush can vouch for.
//
// When a session to a LUN with a volatile cache is lost, the array may have lost power, and with it
// writes that it had acknowledged. If any of those were ours, this ends the lease: their owner must
// not commit or read them, and its users must get an error.
#pragma once

#include "membership/lease.h"

namespace covol {

class LeasedDisk final : public Disk {
 public:
  LeasedDisk(Lun& lun, Lease& lease) : lun_(lun), lease_(lease) {}

  Task<Status> read(DiskOffset offset, ByteSpan data) override;
  Task<Status> write(DiskOffset offset, ByteView data) override;
  Task<Status> write(DiskOffset offset, std::span<const ByteView> parts);
  // Sends nothing if every write is flushed.
  Task<Status> flush() override;

  [[nodiscard]] bool has_unflushed() const { return flushed_ < written_; }
  [[nodiscard]] std::uint32_t sector_bytes() const { return lun_.info().sector_bytes; }

 private:
  void check_for_loss();

  Lun& lun_;
  Lease& lease_;
  std::uint64_t written_ = 0;  // Counts of writes.
  std::uint64_t flushed_ = 0;
  std::uint64_t cache_losses_ = 0;  // The Lun's count when the unflushed writes were made.
};

}  // namespace covol
