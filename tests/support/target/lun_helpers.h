// What tests of a Lun share.
#pragma once

#include <optional>

#include "lun/lun.h"

namespace covol::test {

// Open until it is told otherwise, whatever happens to the connection.
class ManualGuard final : public WriteGuard {
 public:
  explicit ManualGuard(Loop& loop) : changed_(loop) {}

  void set_open(bool open) {
    open_ = open;
    changed_.notify_all();
  }
  void close_for_good() {
    failed_ = true;
    set_open(false);
  }

  [[nodiscard]] bool is_open() const override { return open_; }
  Task<Status> wait_until_open() override {
    while (!open_ && !failed_) co_await changed_.wait();
    if (failed_) co_return Error{Errc::kFenced, "the guard is closed for good"};
    co_return Status{};
  }

 private:
  Condition changed_;
  bool open_ = true;
  bool failed_ = false;
};

// No two sectors of it, or of another seed's, are alike.
inline Bytes pattern(std::size_t size, std::uint64_t seed) {
  Bytes data(size);
  for (std::byte& byte : data) {
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    byte = static_cast<std::byte>(seed >> 56);
  }
  return data;
}

inline Task<Status> write_bytes(Lun& lun, DiskOffset offset, Bytes data, WriteGuard& guard) {
  const ByteView part = data;
  const std::span<const ByteView> parts(&part, 1);
  Status status = co_await lun.write(offset, parts, guard);
  co_return status;
}

inline Task<Result<Bytes>> read_bytes(DiskReader& disk, DiskOffset offset, std::size_t size) {
  Bytes data(size);
  const Status status = co_await disk.read(offset, data);
  if (!status.ok()) co_return status.error();
  co_return data;
}

template <typename T>
Task<> store_outcome(Task<T> task, std::optional<T>& outcome) {
  T value = co_await task;
  outcome.emplace(std::move(value));
}

}  // namespace covol::test
