// Buffers that each hold the largest request or reply. Only the pages that get used take memory.
#pragma once

#include <memory>
#include <vector>

#include "base/types.h"

namespace covol::fuse {

inline constexpr std::size_t kMaxTransferBytes = kMiB;

class BufferPool {
 public:
  // The kernel wants room for a request's headers besides its data.
  using Storage = std::array<std::byte, kMaxTransferBytes + 4 * kKiB>;

  struct GiveBack {
    BufferPool* pool;
    void operator()(Storage* storage) const {
      std::unique_ptr<Storage> owned(storage);
      if (pool->spare_.size() < kMaxSpares) pool->spare_.push_back(std::move(owned));
    }
  };
  using Buffer = std::unique_ptr<Storage, GiveBack>;

  Buffer take() {
    if (spare_.empty()) spare_.push_back(std::make_unique_for_overwrite<Storage>());
    Buffer buffer(spare_.back().release(), GiveBack{this});
    spare_.pop_back();
    return buffer;
  }

 private:
  static constexpr std::size_t kMaxSpares = 128;

  std::vector<std::unique_ptr<Storage>> spare_;
};

}  // namespace covol::fuse
