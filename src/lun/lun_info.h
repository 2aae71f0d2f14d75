#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>

#include "base/types.h"

namespace covol {

struct LunInfo {
  std::string id;  // "naa.6000…": the same through every path and on every node.
  std::string vendor;
  std::string product;
  std::uint64_t size_bytes = 0;
  std::uint32_t sector_bytes = 0;        // 512 or 4096.
  std::uint32_t max_transfer_bytes = 0;  // The most that one command is given.

  static auto fields(auto& self) {
    return std::tie(self.id, self.vendor, self.product, self.size_bytes, self.sector_bytes,
                    self.max_transfer_bytes);
  }
};

struct Reservation {
  static constexpr std::uint8_t kWriteExclusiveRegistrantsOnly = 5;

  ReservationKey holder{};
  std::uint8_t type = 0;

  bool operator==(const Reservation&) const = default;
};

}  // namespace covol
