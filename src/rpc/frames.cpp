#include "rpc/frames.h"

#include <algorithm>
#include <utility>

namespace covol::rpc {
namespace {

constexpr std::size_t kFrameOverheadBytes = 64;

}  // namespace

ByteSpan FrameReader::room() {
  return (body_.empty() ? ByteSpan(header_) : ByteSpan(body_)).subspan(filled_bytes_);
}

std::optional<Bytes> FrameReader::filled(std::size_t count) {
  if (count < room().size()) {
    filled_bytes_ += count;
    return std::nullopt;
  }
  filled_bytes_ = 0;
  if (!body_.empty()) return std::exchange(body_, {});
  std::size_t length_bytes = 0;
  for (std::size_t at = 0; at < header_.size(); ++at) {
    length_bytes |= std::to_integer<std::size_t>(header_[at]) << (8 * at);
  }
  if (length_bytes == 0) return Bytes();
  failed_ = length_bytes > max_frame_bytes_;
  if (!failed_) body_.resize(length_bytes);
  return std::nullopt;
}

void FrameWriter::push(Bytes frame) {
  FrameHeader header{};
  for (std::size_t at = 0; at < header.size(); ++at) {
    header[at] = static_cast<std::byte>(frame.size() >> (8 * at));
  }
  cost_bytes_ += frame.size() + kFrameOverheadBytes;
  frames_.push_back({header, std::move(frame)});
}

std::span<ByteView> FrameWriter::next(std::span<ByteView> pieces) const {
  std::size_t count = 0;
  std::size_t skip_bytes = sent_bytes_;
  for (auto frame = frames_.begin(); frame != frames_.end() && count + 2 <= pieces.size();
       ++frame) {
    for (const ByteView part : {ByteView(frame->header), ByteView(frame->body)}) {
      const std::size_t skipped = std::min(skip_bytes, part.size());
      skip_bytes -= skipped;
      if (skipped < part.size()) pieces[count++] = part.subspan(skipped);
    }
  }
  return pieces.first(count);
}

void FrameWriter::sent(std::size_t count) {
  sent_bytes_ += count;
  while (!empty() && sent_bytes_ >= sizeof(FrameHeader) + frames_.front().body.size()) {
    sent_bytes_ -= sizeof(FrameHeader) + frames_.front().body.size();
    cost_bytes_ -= frames_.front().body.size() + kFrameOverheadBytes;
    frames_.pop_front();
  }
}

}  // namespace covol::rpc
