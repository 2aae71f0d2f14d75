#include "handover/packets.h"

#include <array>

#include "platform/passing.h"

namespace covol::handover {

Status send_packet(int socket, const std::string& text, std::span<const int> files) {
  const ByteView bytes = std::as_bytes(std::span(text));
  if (send_with_files(socket, {&bytes, 1}, files) == std::ssize(text)) return {};
  return error_from_errno("pass on", "descriptors");
}

std::optional<Packet> receive_packet(int socket, int flags) {
  std::array<char, 512> text{};
  Packet packet;
  const Received received = receive_with_files(socket, std::as_writable_bytes(std::span(text)),
                                               kMaxFilesPerPacket, packet.files, flags);
  if (received.count <= 0 || received.lost_files) return std::nullopt;
  packet.text.assign(text.data(), static_cast<std::size_t>(received.count));
  return packet;
}

}  // namespace covol::handover
