#include "base/codec.h"

namespace covol {
namespace {

constexpr std::size_t kLengthBytes = 4;

void store(std::uint64_t value, ByteSpan out) {
  for (std::byte& byte : out) {
    byte = static_cast<std::byte>(value);
    value >>= 8;
  }
}

}  // namespace

void Encoder::put_integer(std::uint64_t value, std::size_t width) {
  out_.resize(out_.size() + width);
  store(value, ByteSpan(out_).last(width));
}

void Encoder::put_bytes(ByteView bytes) { out_.insert(out_.end(), bytes.begin(), bytes.end()); }

void Encoder::put_counted(ByteView bytes) {
  put_integer(bytes.size(), kLengthBytes);
  put_bytes(bytes);
}

void Encoder::put(const BorrowedBytes& bytes) {
  const std::size_t start = open_length();
  std::size_t end = start;
  for (const ByteView piece : bytes.pieces) end += piece.size();
  out_.reserve(end);
  for (const ByteView piece : bytes.pieces) put_bytes(piece);
  close_length(start);
}

std::size_t Encoder::open_length() {
  put_integer(0, kLengthBytes);
  return out_.size();
}

void Encoder::close_length(std::size_t start) {
  store(out_.size() - start, ByteSpan(out_).subspan(start - kLengthBytes, kLengthBytes));
}

ByteView Decoder::take(std::size_t count) {
  failed_ = failed_ || count > in_.size();
  if (failed_) return {};
  const ByteView taken = in_.first(count);
  in_ = in_.subspan(count);
  return taken;
}

std::uint64_t Decoder::get_integer(std::size_t width) {
  std::uint64_t value = 0;
  unsigned shift = 0;
  for (const std::byte byte : take(width)) {
    value |= std::to_integer<std::uint64_t>(byte) << shift;
    shift += 8;
  }
  return value;
}

void Decoder::get(WallTime& time) {
  time = WallTime(Duration(static_cast<std::int64_t>(get_integer(8))));
}

void Decoder::get(Uuid& id) {
  for (std::uint8_t& byte : id.bytes) get(byte);
}

void Decoder::get(std::string& text) {
  const ByteView bytes = take(get_integer(kLengthBytes));
  text.assign(reinterpret_cast<const char*>(bytes.data()), bytes.size());
}

void Decoder::get(BorrowedBytes& bytes) { bytes.pieces = {take(get_integer(kLengthBytes))}; }

void Decoder::get(Bytes& bytes) {
  const ByteView taken = take(get_integer(kLengthBytes));
  bytes.assign(taken.begin(), taken.end());
}

}  // namespace covol
