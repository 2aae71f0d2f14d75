#include "support/target/medium.h"

#include <algorithm>
#include <cstring>

namespace covol::test {
namespace {

constexpr std::size_t kCacheBytes = 64 * kMiB;

}  // namespace

ByteView Medium::block(std::uint64_t number) const {
  static constexpr std::array<std::byte, kBlockBytes> kZeros{};
  for (const Blocks* layer : {&blocks_, backing_}) {
    if (layer == nullptr) break;
    if (const auto found = layer->find(number); found != layer->end()) return found->second;
  }
  return kZeros;
}

Bytes Medium::read(std::uint64_t offset, std::size_t bytes) const {
  Bytes data;
  data.reserve(bytes);
  while (data.size() < bytes) {
    const std::uint64_t at = offset + data.size();
    const ByteView rest = block(at / kBlockBytes).subspan(at % kBlockBytes);
    data.insert(data.end(), rest.data(), rest.data() + std::min(rest.size(), bytes - data.size()));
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
    const std::uint64_t number = (offset + done) / kBlockBytes;
    const ByteView before = block(number);
    auto& own = blocks_[number];
    if (count < kBlockBytes) std::memmove(own.data(), before.data(), kBlockBytes);
    std::memmove(&own[within], &data[done], count);
    done += count;
  }
}

}  // namespace covol::test
