// The LUN as the holder of one lease uses it. It asks the lease before each write is sent and after
// each read returns, and keeps track of what a flush can vouch for.
//
// When a session to a LUN with a volatile cache is lost, the array may have lost power, and with it
// writes that it had acknowledged. So those that were not flushed are read back before anything
// else happens. If one is missing, the lease ends: nobody may commit or read it, and its owner must
// get an error.
#pragma once

#include "membership/lease.h"
#include "membership/unflushed_writes.h"

namespace covol {

class LeasedDisk final : public Disk {
 public:
  LeasedDisk(Loop& loop, LunAccess& lun, Lease& lease, WriteWitness* witness = nullptr)
      : lun_(lun), lease_(lease), unflushed_(sector_bytes(), witness), changed_(loop) {}

  // An earlier process's writes, whose sessions were lost with it. Once none of them can land any
  // more, and before anything else, they must be flushed with the next call.
  void inherit(WriteLedger ledger);
  Task<Status> flush_inherited();
  void recount() const { unflushed_.recount(); }

  Task<Status> read(DiskOffset offset, ByteSpan data) override { return read_into(offset, data); }
  Task<Status> read_into(DiskOffset offset, Scatter data);
  // Writes that are in flight together must not overlap.
  Task<Status> write(DiskOffset offset, ByteView data) override;
  // The three joined together.
  Task<Status> write(DiskOffset offset, ByteView before, Gather data, ByteView after);
  // For sectors that other nodes may overwrite, where reading back would prove nothing. So if the
  // cache may be volatile, this flushes too. No earlier write to them may be unflushed.
  Task<Status> write_shared(DiskOffset offset, Gather data);
  // Sends nothing if every write is flushed. A failure ends the lease.
  Task<Status> flush() override;

  [[nodiscard]] std::uint32_t sector_bytes() const { return lun_.info().sector_bytes; }

 private:
  [[nodiscard]] bool must_verify() const;
  Task<> verify();

  LunAccess& lun_;
  Lease& lease_;
  UnflushedWrites unflushed_;
  std::uint64_t cache_losses_ = 0;  // The Lun's count when the array last had all of `unflushed_`.
  std::size_t writing_ = 0;
  bool verifying_ = false;
  Condition changed_;
};

}  // namespace covol
