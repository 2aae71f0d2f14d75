// What the tools that register on a LUN for a moment have in common: keys of their own, which are
// never a node's, and sessions of their own.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "lun/path.h"
#include "runtime/loop.h"

namespace covol {

// New ways to one LUN. The identities of their member sessions follow from `key`. The initiator
// name is the node's, followed by `name_suffix`.
using MakePaths =
    std::function<std::unique_ptr<PathSource>(ReservationKey key, std::string name_suffix)>;

// The keys of one run of a tool.
class TrialKeys {
 public:
  explicit TrialKeys(Loop& loop) : base_(kMark | (loop.random() & kRunBits)) {}

  [[nodiscard]] ReservationKey key(std::uint8_t index) const {
    return ReservationKey{base_ | index};
  }
  [[nodiscard]] bool contains(ReservationKey key) const {
    return (raw(key) & ~kIndexBits) == base_;
  }
  // Also true for what a run that was killed has left.
  static bool of_any_run(ReservationKey key) {
    return (raw(key) & ~(kRunBits | kIndexBits)) == kMark;
  }

 private:
  static constexpr std::uint64_t kMark = 0xc1c0'7e00'0000'0000;  // A node's key starts with 0xc0.
  static constexpr std::uint64_t kRunBits = 0x0000'00ff'ffff'ff00;
  static constexpr std::uint64_t kIndexBits = 0xff;

  std::uint64_t base_;
};

}  // namespace covol
