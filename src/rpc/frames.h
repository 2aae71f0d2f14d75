// The message Frames of peer.proto, written and read by hand: the generated code would copy each
// frame twice more. Only for the .cpp files of `rpc`.
#pragma once

#include <grpcpp/support/byte_buffer.h>

#include <optional>
#include <vector>

#include "base/types.h"

namespace covol::rpc {

// A frame takes more memory than its two bytes of a message.
inline constexpr std::size_t kMaxFramesPerMessage = 16384;

grpc::ByteBuffer pack_frames(std::vector<Bytes> frames);
// Nothing if the message is malformed, or has too many frames.
std::optional<std::vector<Bytes>> unpack_frames(grpc::ByteBuffer& message);

}  // namespace covol::rpc
