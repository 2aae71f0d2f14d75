// A sparse disk behind a write cache that a power cut scrambles.
#pragma once

#include <array>
#include <deque>
#include <unordered_map>

#include "support/loop/sim_loop.h"

namespace covol::test {

class Medium {
 public:
  Medium(SimLoop& loop, std::size_t sector_bytes) : loop_(loop), sector_bytes_(sector_bytes) {}

  [[nodiscard]] Bytes read(std::uint64_t offset, std::size_t bytes) const;
  // Into the cache.
  void write(std::uint64_t offset, Bytes data);
  [[nodiscard]] std::uint64_t writes_so_far() const { return flushed_writes_ + cached_.size(); }
  // Makes the first `writes` of all time durable.
  void flush(std::uint64_t writes);
  void flush_all() { flush(writes_so_far()); }
  // Keeps, drops or tears each write in the cache.
  void lose_power();

 private:
  struct CachedWrite {
    std::uint64_t offset = 0;
    Bytes before;
    Bytes after;
  };

  void put(std::uint64_t offset, ByteView data);

  SimLoop& loop_;
  std::size_t sector_bytes_;
  std::unordered_map<std::uint64_t, std::array<std::byte, kBlockBytes>>
      blocks_;  // As reads see it.
  std::deque<CachedWrite> cached_;
  std::size_t cached_bytes_ = 0;
  std::uint64_t flushed_writes_ = 0;
};

}  // namespace covol::test
