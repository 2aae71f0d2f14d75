#include "runtime/frames.h"

#include <array>
#include <new>
#include <utility>

namespace covol {
namespace {

constexpr std::size_t kStepBytes = 64;
// A sanitizer must see every frame come and go.
constexpr std::size_t kSizes = COVOL_SANITIZED ? 0 : 64;
constexpr std::size_t kMostKeptBytes = 1 << 20;

struct Spare {
  Spare* next;
};

// It has no destructor, so it can be used while its thread ends.
struct Spares {
  std::array<Spare*, kSizes> by_size{};
  std::size_t room_bytes = 0;
  bool opened = false;
};
constinit thread_local Spares spares;

struct Opening {
  Opening() { spares = {.room_bytes = kMostKeptBytes, .opened = true}; }
  Opening(const Opening&) = delete;
  Opening& operator=(const Opening&) = delete;
  ~Opening() {
    for (Spare* spare : std::exchange(spares, {.opened = true}).by_size) {
      while (spare != nullptr) ::operator delete(std::exchange(spare, spare->next));
    }
  }
};

std::size_t steps_for(std::size_t bytes) { return (bytes + kStepBytes - 1) / kStepBytes; }

}  // namespace

void* allocate_frame(std::size_t bytes) {
  const std::size_t steps = steps_for(bytes);
  if (steps >= kSizes) return ::operator new(bytes);
  Spare*& first = spares.by_size[steps];
  if (first == nullptr) return ::operator new(steps * kStepBytes);
  spares.room_bytes += steps * kStepBytes;
  return std::exchange(first, first->next);
}

void free_frame(void* frame, std::size_t bytes) {
  if (!spares.opened) {
    thread_local const Opening opening;
  }
  const std::size_t steps = steps_for(bytes);
  if (steps >= kSizes || spares.room_bytes < steps * kStepBytes) return ::operator delete(frame);
  spares.room_bytes -= steps * kStepBytes;
  spares.by_size[steps] = new (frame) Spare{spares.by_size[steps]};
}

}  // namespace covol
