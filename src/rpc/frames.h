// Frames in a stream of bytes: each is a little-endian 32-bit length, and that many bytes.
#pragma once

#include <array>
#include <deque>
#include <optional>

#include "base/types.h"

namespace covol::rpc {

using FrameHeader = std::array<std::byte, 4>;

// Never asks for a byte beyond the frame that it is reading.
class FrameReader {
 public:
  explicit FrameReader(std::size_t max_frame_bytes) : max_frame_bytes_(max_frame_bytes) {}

  // Where the next bytes go. Not empty.
  ByteSpan room();
  // The frame that these bytes have completed.
  std::optional<Bytes> filled(std::size_t count);
  // A frame is too long. Read no more.
  [[nodiscard]] bool failed() const { return failed_; }

 private:
  std::size_t max_frame_bytes_;
  FrameHeader header_{};
  Bytes body_;  // Empty while the header is being read.
  std::size_t filled_bytes_ = 0;
  bool failed_ = false;
};

class FrameWriter {
 public:
  void push(Bytes frame);
  // Fills the start of `pieces` with the next bytes to send, and returns that part.
  std::span<ByteView> next(std::span<ByteView> pieces) const;
  void sent(std::size_t count);

  [[nodiscard]] bool empty() const { return frames_.empty(); }
  // What the frames take in memory.
  [[nodiscard]] std::size_t cost_bytes() const { return cost_bytes_; }

 private:
  struct Frame {
    FrameHeader header;
    Bytes body;
  };

  std::deque<Frame> frames_;
  std::size_t sent_bytes_ = 0;  // Of the first.
  std::size_t cost_bytes_ = 0;
};

}  // namespace covol::rpc
