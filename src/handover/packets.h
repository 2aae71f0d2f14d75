// Short messages with descriptors, on a Unix socket that keeps their bounds.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "platform/files.h"

namespace covol::handover {

// The kernel's limit is 253.
inline constexpr std::size_t kMaxFilesPerPacket = 250;

struct Packet {
  std::string text;  // Not empty.
  std::vector<UniqueFd> files;
};

Status send_packet(int socket, const std::string& text, std::span<const int> files = {});
// Nothing at the end of the stream, or if some of it was lost. `flags` are those of recvmsg().
std::optional<Packet> receive_packet(int socket, int flags = 0);

}  // namespace covol::handover
