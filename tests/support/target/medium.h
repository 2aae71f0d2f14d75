// A sparse disk behind a write cache that a power cut scrambles.
#pragma once

#include <array>
#include <deque>
#include <unordered_map>

#include "support/loop/sim_loop.h"

namespace covol::test {

// By number.
using Blocks = std::unordered_map<std::uint64_t, std::array<std::byte, kBlockBytes>>;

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

  // All that was written to this medium itself.
  [[nodiscard]] const Blocks& written() const { return blocks_; }
  // What the other blocks hold, instead of zeros. It must outlive the medium.
  void set_backing(const Blocks& blocks) { backing_ = &blocks; }

 private:
  struct CachedWrite {
    std::uint64_t offset = 0;
    Bytes before;
    Bytes after;
  };

  [[nodiscard]] ByteView block(std::uint64_t number) const;
  void put(std::uint64_t offset, ByteView data);

  SimLoop& loop_;
  std::size_t sector_bytes_;
  Blocks blocks_;  // As reads see it.
  const Blocks* backing_ = nullptr;
  std::deque<CachedWrite> cached_;
  std::size_t cached_bytes_ = 0;
  std::uint64_t flushed_writes_ = 0;
};

}  // namespace covol::test
