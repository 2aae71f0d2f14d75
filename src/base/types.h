// Identifiers and units shared by every module. Scoped enums compare naturally and never mix.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace covol {

enum class NodeId : std::uint16_t {};          // Also the node's heartbeat slot on every volume.
enum class Epoch : std::uint64_t {};           // Rises each time a volume gets a coordinator.
enum class Incarnation : std::uint64_t {};     // One admission to a volume. Zero is none.
enum class InodeId : std::uint64_t {};         // Never reused within a volume.
enum class DiskOffset : std::uint64_t {};      // Bytes from the start of the LUN.
enum class ReservationKey : std::uint64_t {};  // A node's SCSI-3 key.

template <typename E>
  requires std::is_enum_v<E>
constexpr auto raw(E value) {
  return static_cast<std::underlying_type_t<E>>(value);
}

constexpr DiskOffset operator+(DiskOffset offset, std::uint64_t bytes) {
  return DiskOffset{raw(offset) + bytes};
}

inline constexpr std::size_t kMaxNodes = 256;  // Node ids run from 0 to kMaxNodes - 1.
inline constexpr InodeId kRootInode{1};

inline constexpr std::uint64_t kKiB = 1024;
inline constexpr std::uint64_t kMiB = 1024 * kKiB;
inline constexpr std::uint64_t kGiB = 1024 * kMiB;
inline constexpr std::uint64_t kTiB = 1024 * kGiB;

// The unit of allocation, in files and on the LUN.
inline constexpr std::uint64_t kBlockBytes = 4 * kKiB;

constexpr std::uint64_t round_down(std::uint64_t value, std::uint64_t unit) {
  return value - value % unit;
}
constexpr std::uint64_t round_up(std::uint64_t value, std::uint64_t unit) {
  return round_down(value + unit - 1, unit);
}
// How many blocks it takes to hold `bytes`.
constexpr std::uint64_t blocks_for(std::uint64_t bytes) {
  return round_up(bytes, kBlockBytes) / kBlockBytes;
}
constexpr DiskOffset offset_of_block(std::uint64_t disk_block) {
  return DiskOffset{disk_block * kBlockBytes};
}

using Bytes = std::vector<std::byte>;
using ByteSpan = std::span<std::byte>;
using ByteView = std::span<const std::byte>;

using Duration = std::chrono::nanoseconds;
// On a clock that never steps and keeps counting while the host is suspended.
using TimePoint = std::chrono::time_point<std::chrono::steady_clock, Duration>;
using WallTime = std::chrono::time_point<std::chrono::system_clock, Duration>;

// 128 random bits that name a cluster or a volume.
struct Uuid {
  std::array<std::uint8_t, 16> bytes{};

  static Uuid from_words(std::uint64_t high, std::uint64_t low);
  // Reads what to_string() writes: 32 hexadecimal digits.
  static std::optional<Uuid> parse(std::string_view text);
  [[nodiscard]] std::string to_string() const;

  auto operator<=>(const Uuid&) const = default;
};

// A node's key follows from its cluster and id. No two nodes of a cluster can be given the same
// one, and any key found on a LUN tells whether it is ours, and whose.
ReservationKey reservation_key(const Uuid& cluster, NodeId node);
// The node of `cluster` that has this key; none for a foreign key.
std::optional<NodeId> node_of_key(const Uuid& cluster, ReservationKey key);
// "0x" and 16 hexadecimal digits.
std::string to_string(ReservationKey key);

}  // namespace covol
