#include "base/types.h"

#include <fmt/core.h>

#include <charconv>

#include "base/checksum.h"

namespace covol {
namespace {

constexpr std::uint64_t kKeyMark = 0xc0ULL << 56;
constexpr std::uint64_t kKeyClusterBits = 0x00ff'ffff'ffff'0000;
constexpr std::uint64_t kKeyNodeBits = 0xffff;

}  // namespace

Uuid Uuid::from_words(std::uint64_t high, std::uint64_t low) {
  Uuid id;
  for (std::size_t i = 0; i < 8; ++i) {
    id.bytes[i] = static_cast<std::uint8_t>(high >> (56 - 8 * i));
    id.bytes[8 + i] = static_cast<std::uint8_t>(low >> (56 - 8 * i));
  }
  return id;
}

std::optional<Uuid> Uuid::parse(std::string_view text) {
  Uuid id;
  if (text.size() != 2 * id.bytes.size()) return std::nullopt;
  for (std::size_t i = 0; i < id.bytes.size(); ++i) {
    const char* digits = &text[2 * i];
    if (std::from_chars(digits, digits + 2, id.bytes[i], 16).ptr != digits + 2) return std::nullopt;
  }
  return id;
}

std::string Uuid::to_string() const {
  std::string text;
  for (const std::uint8_t byte : bytes) text += fmt::format("{:02x}", byte);
  return text;
}

ReservationKey reservation_key(const Uuid& cluster, NodeId node) {
  const std::uint64_t hash = checksum(std::as_bytes(std::span(cluster.bytes)));
  return ReservationKey{kKeyMark | (hash & kKeyClusterBits) | raw(node)};
}

std::optional<NodeId> node_of_key(const Uuid& cluster, ReservationKey key) {
  const auto node = static_cast<NodeId>(raw(key) & kKeyNodeBits);
  if (raw(node) >= kMaxNodes || reservation_key(cluster, node) != key) return std::nullopt;
  return node;
}

std::string to_string(ReservationKey key) { return fmt::format("{:#018x}", raw(key)); }

}  // namespace covol
