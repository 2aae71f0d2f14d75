#include "membership/leased_disk.h"

namespace covol {

void LeasedDisk::check_for_loss() {
  if (has_unflushed() && cache_losses_ != lun_.cache_losses()) {
    lease_.end("a session was lost while the array's volatile cache held writes of this node");
  }
}

Task<Status> LeasedDisk::read(DiskOffset offset, ByteSpan data) {
  Status read = co_await lun_.read(offset, data);
  if (!read.ok()) co_return read;
  check_for_loss();
  // A lease that lapsed and was renewed will do: it shows that nobody was given these blocks.
  if (!lease_.is_open()) read = co_await lease_.wait_until_open();
  co_return read;
}

Task<Status> LeasedDisk::write(DiskOffset offset, ByteView data) {
  co_return co_await write(offset, std::span(&data, 1));
}

Task<Status> LeasedDisk::write(DiskOffset offset, std::span<const ByteView> parts) {
  for (;;) {
    const std::uint64_t losses = lun_.cache_losses();
    Status written = co_await lun_.write(offset, parts, lease_);
    if (!written.ok()) co_return written;
    check_for_loss();
    // Otherwise a part of it may have been lost already; but we still have the data.
    if (losses == lun_.cache_losses()) break;
  }
  cache_losses_ = lun_.cache_losses();
  ++written_;
  co_return lease_.standing();
}

Task<Status> LeasedDisk::flush() {
  if (has_unflushed() && lease_.standing().ok()) {
    const std::uint64_t covered = written_;
    Status flushed = co_await lun_.flush();
    check_for_loss();
    if (!flushed.ok()) co_return flushed;
    flushed_ = std::max(flushed_, covered);
  }
  co_return lease_.standing();
}

}  // namespace covol
