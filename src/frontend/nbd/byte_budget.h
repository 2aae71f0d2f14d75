// The memory that all of a server's connections may hold for requests. Call it from any thread.
#pragma once

#include <atomic>
#include <cstddef>

#include "frontend/nbd/wire.h"

namespace covol::nbd {

// A connection may always hold this much, so stalled ones cannot hold up its ordinary requests.
inline constexpr std::size_t kOwnBytes = 2 * kMiB;

class ByteBudget {
 public:
  // What one connection holds. One thread uses it at a time.
  class Share {
   public:
    explicit Share(ByteBudget& budget) : budget_(budget) {}
    Share(const Share&) = delete;
    Share& operator=(const Share&) = delete;
    ~Share() { budget_.free_bytes_ += borrowed_bytes_; }

    // Whether it now holds `bytes` in all. Holding less never fails.
    bool hold(std::size_t bytes) {
      const std::size_t needed = bytes > kOwnBytes ? bytes - kOwnBytes : 0;
      if (needed == borrowed_bytes_) return true;
      std::size_t free = budget_.free_bytes_;
      do {
        if (free + borrowed_bytes_ < needed) return false;
      } while (!budget_.free_bytes_.compare_exchange_weak(free, free + borrowed_bytes_ - needed));
      borrowed_bytes_ = needed;
      return true;
    }

   private:
    ByteBudget& budget_;
    std::size_t borrowed_bytes_ = 0;
  };

  // Besides what each connection has for its own.
  explicit ByteBudget(std::size_t shared_bytes) : free_bytes_(shared_bytes) {}

 private:
  std::atomic<std::size_t> free_bytes_;
};

}  // namespace covol::nbd
