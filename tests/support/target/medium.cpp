#include "support/target/medium.h"

#include <algorithm>
#include <cstring>

namespace covol::test {
namespace {

constexpr std::size_t kCacheBytes = 64 * kMiB;

}  // namespace

Bytes Medium::read(std::uint64_t offset, std::size_t bytes) const {
  Bytes data(bytes);
  for (std::size_t done = 0; done < bytes;) {
    const std::size_t within = (offset + done) % kBlockBytes;
    const std::size_t count = std::min(bytes - done, kBlockBytes - within);
    const auto block = blocks_.find((offset + done) / kBlockBytes);
    if (block != blocks_.end()) std::memcpy(&data[done], &block->second[within], count);
    done += count;
  }
  return data;
}

void Medium::write(std::uint64_t offset, Bytes data) {
  Bytes before = read(offset, data.size());
  put(offset, data);
  cached_bytes_ += data.size();
  cached_.push_back({offset, std::move(before), std::move(data)});
  while (cached_bytes_ > kCacheBytes) flush(flushed_writes_ + 1);
}

void Medium::flush(std::uint64_t writes) {
  for (; flushed_writes_ < writes; ++flushed_writes_) {
    cached_bytes_ -= cached_.front().after.size();
    cached_.pop_front();
  }
}

void Medium::lose_power() {
  for (auto write = cached_.rbegin(); write != cached_.rend(); ++write) {
    put(write->offset, write->before);
  }
  enum class Fate : std::uint8_t { kKept, kDropped, kTorn };
  for (const CachedWrite& write : cached_) {
    const auto fate = static_cast<Fate>(loop_.below(3));
    for (std::size_t at = 0; at < write.after.size(); at += sector_bytes_) {
      if (fate == Fate::kKept || (fate == Fate::kTorn && loop_.one_in(2))) {
        put(write.offset + at, ByteView(write.after).subspan(at, sector_bytes_));
      }
    }
  }
  flush_all();
}

void Medium::put(std::uint64_t offset, ByteView data) {
  for (std::size_t done = 0; done < data.size();) {
    const std::size_t within = (offset + done) % kBlockBytes;
    const std::size_t count = std::min(data.size() - done, kBlockBytes - within);
    std::memcpy(&blocks_[(offset + done) / kBlockBytes][within], &data[done], count);
    done += count;
  }
}

}  // namespace covol::test
