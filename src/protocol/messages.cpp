#include "protocol/messages.h"

#include "base/codec.h"

namespace covol::msg {

void Uncommitted::apply_to(Attributes& attributes) const {
  attributes.size_bytes = std::max(attributes.size_bytes, size_bytes);
  attributes.blocks =
      std::max<std::int64_t>(0, static_cast<std::int64_t>(attributes.blocks) + blocks);
  if (modified) {
    attributes.modified = *modified;
    attributes.changed = std::max(attributes.changed, *modified);
  }
}

Bytes to_frame(const FromNode& message) { return encode(message); }

Bytes to_frame(const FromCoordinator& message) { return encode(message); }

std::optional<FromNode> from_node(const std::optional<Bytes>& frame) {
  return frame ? decode<FromNode>(*frame) : std::nullopt;
}

std::optional<FromCoordinator> from_coordinator(const std::optional<Bytes>& frame) {
  return frame ? decode<FromCoordinator>(*frame) : std::nullopt;
}

}  // namespace covol::msg
