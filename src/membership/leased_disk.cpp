#include "membership/leased_disk.h"

namespace covol {
namespace {

std::vector<ByteView> parts_of(ByteView before, Gather data, ByteView after) {
  std::vector<ByteView> parts;
  if (!before.empty()) parts.push_back(before);
  data.for_each([&parts](ByteView piece) { parts.push_back(piece); });
  if (!after.empty()) parts.push_back(after);
  return parts;
}

}  // namespace

void LeasedDisk::inherit(WriteLedger ledger) {
  unflushed_.inherit(std::move(ledger));
  cache_losses_ = UINT64_MAX;
}

Task<Status> LeasedDisk::flush_inherited() {
  Status flushed = co_await flush();
  if (flushed.ok()) unflushed_.forget_inherited();
  co_return flushed;
}

bool LeasedDisk::must_verify() const {
  return !unflushed_.empty() && cache_losses_ != lun_.cache_losses() && lease_.standing().ok();
}

Task<> LeasedDisk::verify() {
  while (must_verify()) {
    if (verifying_ || writing_ > 0) {
      co_await changed_.wait();
      continue;
    }
    verifying_ = true;
    const std::uint64_t losses = lun_.cache_losses();
    const Status intact = co_await unflushed_.verify(changed_.loop(), lun_);
    if (!intact.ok()) lease_.end(intact.error().message);
    cache_losses_ = losses;
    verifying_ = false;
    changed_.notify_all();
  }
}

Task<Status> LeasedDisk::read_into(DiskOffset offset, Scatter data) {
  Status read;
  std::uint64_t losses = 0;
  do {
    // Verify first: an overwrite that ends in between would hide the loss that the read had seen.
    if (must_verify()) co_await verify();
    losses = lun_.cache_losses();
    read = co_await lun_.read_into(offset, data);
    if (!read.ok()) co_return read;
  } while (losses != lun_.cache_losses());
  // A lease that lapsed and was renewed will do: it shows that nobody was given these blocks.
  if (!lease_.is_open()) read = co_await lease_.wait_until_open();
  co_return read;
}

Task<Status> LeasedDisk::write(DiskOffset offset, ByteView data) {
  return write(offset, {}, data, {});
}

Task<Status> LeasedDisk::write(DiskOffset offset, ByteView before, Gather data, ByteView after) {
  // The checksums must be of what the array gets, and a guest may change its buffer meanwhile.
  const Bytes own = data.is_guests() && lun_.cache_may_be_volatile() ? data.copy() : Bytes();
  const std::vector<ByteView> parts = parts_of(before, own.empty() ? data : Gather(own), after);
  if (must_verify()) co_await verify();
  const std::uint64_t ticket = unflushed_.begin(offset, parts);
  ++writing_;
  Status written;
  std::uint64_t losses = 0;
  do {
    // After a loss a part of it may be missing already, but we still have the data.
    losses = lun_.cache_losses();
    written = co_await lun_.write(offset, parts, lease_);
  } while (written.ok() && losses != lun_.cache_losses());
  if (--writing_ == 0) changed_.notify_all();
  if (written.ok() && unflushed_.empty()) cache_losses_ = losses;
  unflushed_.end(ticket, written.ok());
  co_return written.ok() ? lease_.standing() : written;
}

Task<Status> LeasedDisk::write_shared(DiskOffset offset, Gather data) {
  const std::vector<ByteView> parts = parts_of({}, data, {});
  Status written;
  std::uint64_t losses = 0;
  do {
    losses = lun_.cache_losses();
    written = co_await lun_.write(offset, parts, lease_);
    if (written.ok() && lun_.cache_may_be_volatile()) written = co_await lun_.flush();
  } while (written.ok() && losses != lun_.cache_losses());
  co_return written.ok() ? lease_.standing() : written;
}

Task<Status> LeasedDisk::flush() {
  const std::uint64_t covered = unflushed_.added();
  while (!unflushed_.empty()) {
    co_await verify();
    if (!lease_.standing().ok()) break;
    const std::uint64_t losses = lun_.cache_losses();
    const Status flushed = co_await lun_.flush();
    // The array may have dropped what it could not write, and still show it to a read.
    if (!flushed.ok()) lease_.end(flushed.error().message);
    if (flushed.ok() && losses == lun_.cache_losses()) {
      unflushed_.forget(covered);
      break;
    }
  }
  co_return lease_.standing();
}

}  // namespace covol
