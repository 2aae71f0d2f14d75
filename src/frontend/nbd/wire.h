// What both phases of the NBD protocol share. Its integers are big-endian.
#pragma once

#include <concepts>
#include <string_view>

#include "base/types.h"
#include "frontend/block/export.h"

namespace covol::nbd {

// Of one read or write. The protocol asks every server to take this much.
inline constexpr std::uint32_t kMaxPayloadBytes = 32 * kMiB;
inline constexpr std::uint32_t kAllocationContext = 1;  // Our number for base:allocation.

// What a handshake has settled.
struct Terms {
  DiskShape shape;
  bool structured_replies = false;
  bool block_status = false;

  static auto fields(auto& self) {
    return std::tie(self.shape, self.structured_replies, self.block_status);
  }
};

// Never reads past its input. After the first fault it stays failed and yields zeros.
class WireReader {
 public:
  explicit WireReader(ByteView in) : in_(in) {}

  template <std::unsigned_integral T>
  T get() {
    std::uint64_t value = 0;
    for (const std::byte next : take(sizeof(T))) value = value << 8 | raw(next);
    return static_cast<T>(value);
  }
  std::string_view text(std::size_t length_bytes) {
    const ByteView bytes = take(length_bytes);
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  }

  [[nodiscard]] bool failed() const { return failed_; }
  // It has read all of its input, and no more.
  [[nodiscard]] bool finished() const { return !failed_ && in_.empty(); }

 private:
  ByteView take(std::size_t count) {
    failed_ = failed_ || count > in_.size();
    if (failed_) return {};
    const ByteView taken = in_.first(count);
    in_ = in_.subspan(count);
    return taken;
  }

  ByteView in_;
  bool failed_ = false;
};

template <std::unsigned_integral T>
void put_field(Bytes& out, T value) {
  for (std::size_t left = sizeof(T); left > 0; --left) {
    out.push_back(static_cast<std::byte>(value >> 8 * (left - 1)));
  }
}
inline void put_field(Bytes& out, ByteView bytes) {
  out.insert(out.end(), bytes.begin(), bytes.end());
}
inline void put_field(Bytes& out, std::string_view text) {
  put_field(out, std::as_bytes(std::span(text)));
}

// The fields one after another, each integer at its own width.
template <typename... Fields>
Bytes pack(const Fields&... fields) {
  Bytes out;
  out.reserve((sizeof(Fields) + ...));
  (put_field(out, fields), ...);
  return out;
}

// An error's message as the protocol allows it: UTF-8 of bounded length.
std::string wire_message(std::string_view message);

}  // namespace covol::nbd
