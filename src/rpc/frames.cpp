#include "rpc/frames.h"

#include <google/protobuf/io/coded_stream.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include <algorithm>
#include <memory>

namespace covol::rpc {
namespace {

constexpr std::uint8_t kFrameTag = 0x0a;  // Field 1, with a length.
// Smaller frames cost less to copy than to lend.
constexpr std::size_t kLeastLentBytes = 16 * kKiB;

void put_header(Bytes& out, std::size_t length_bytes) {
  out.push_back(std::byte{kFrameTag});
  for (; length_bytes >= 0x80; length_bytes >>= 7) {
    out.push_back(static_cast<std::byte>(length_bytes | 0x80));
  }
  out.push_back(static_cast<std::byte>(length_bytes));
}

grpc::Slice lend(Bytes bytes) {
  Bytes* held = std::make_unique<Bytes>(std::move(bytes)).release();
  const auto destroy = [](void* it) { std::default_delete<Bytes>()(static_cast<Bytes*>(it)); };
  return {held->data(), held->size(), destroy, held};
}

}  // namespace

grpc::ByteBuffer pack_frames(std::vector<Bytes> frames) {
  std::vector<grpc::Slice> slices;
  Bytes copied;
  for (Bytes& frame : frames) {
    put_header(copied, frame.size());
    if (frame.size() < kLeastLentBytes) {
      copied.insert(copied.end(), frame.begin(), frame.end());
    } else {
      slices.push_back(lend(std::exchange(copied, {})));
      slices.push_back(lend(std::move(frame)));
    }
  }
  if (!copied.empty()) slices.push_back(lend(std::move(copied)));
  return {slices.data(), slices.size()};
}

std::optional<std::vector<Bytes>> unpack_frames(grpc::ByteBuffer& message) {
  const std::size_t total_bytes = message.Length();
  grpc::ProtoBufferReader reader(&message);
  google::protobuf::io::CodedInputStream in(&reader);
  std::vector<Bytes> frames;
  while (static_cast<std::size_t>(in.CurrentPosition()) < total_bytes) {
    std::uint32_t length_bytes = 0;
    if (in.ReadTag() != kFrameTag || !in.ReadVarint32(&length_bytes)) return std::nullopt;
    if (length_bytes > total_bytes || frames.size() == kMaxFramesPerMessage) return std::nullopt;
    Bytes& frame = frames.emplace_back();
    frame.reserve(length_bytes);
    while (frame.size() < length_bytes) {
      const void* next = nullptr;
      int ready_bytes = 0;
      if (!in.GetDirectBufferPointer(&next, &ready_bytes)) return std::nullopt;
      const int count = std::min(ready_bytes, static_cast<int>(length_bytes - frame.size()));
      const auto* first = static_cast<const std::byte*>(next);
      frame.insert(frame.end(), first, first + count);
      in.Skip(count);
    }
  }
  return frames;
}

}  // namespace covol::rpc
