// A split virtqueue that is running. Everything in it is the guest's word, which may change under
// us: each field is read once, and checked.
#pragma once

#include <deque>

#include "frontend/vhost/inflight.h"

namespace covol::vhost {

// A request. Pieces that touch are joined.
struct Chain {
  std::uint16_t head = 0;
  std::vector<ByteView> readable;
  std::vector<ByteSpan> writable;
  std::uint64_t bytes = 0;
  std::shared_ptr<const GuestMemory> memory;
};

// What the front end has said of the whole device. It may change while rings run.
struct Terms {
  std::uint64_t features = 0;
  std::shared_ptr<const GuestMemory> memory;
  std::optional<DirtyLog> log;

  [[nodiscard]] bool has(std::uint64_t feature) const { return (features & feature) != 0; }
};

class Ring {
 public:
  Ring(const Terms& terms, std::uint32_t size) : terms_(terms), size_(size) {}

  // First, and whenever the addresses or the memory change. A failure changes nothing.
  Status locate(const RingAddresses& addresses);
  // Goes on from `base`, or where an earlier connection left off if `tracking` knows of one.
  void start(std::uint16_t base, Tracking tracking);

  // Those that an earlier connection left unfinished come first.
  [[nodiscard]] bool has_leftovers() const { return !leftovers_.empty(); }
  // Nothing if there is none; the guest then kicks for the next. An error leaves it in the ring.
  Result<std::optional<Chain>> take();
  void give_back(const Chain& chain);
  // Lets the guest see what was given back. Says whether it wants to be told.
  bool publish();
  [[nodiscard]] std::uint16_t base() const { return next_available_; }

 private:
  [[nodiscard]] std::uint16_t waiting() const;
  [[nodiscard]] Result<Chain> follow(std::uint16_t head) const;
  void note_used_changed(const void* field, std::size_t length_bytes) const;
  [[nodiscard]] UsedEntry& used_entry(std::uint16_t index) const;
  void settle_tracking(std::uint16_t from);

  const Terms& terms_;
  const std::uint32_t size_;
  RingAddresses addresses_;
  std::shared_ptr<const GuestMemory> memory_;  // That the next three are in.
  const std::byte* descriptors_ = nullptr;
  std::uint16_t* available_ = nullptr;  // Flags, index, heads, the used index to tell of.
  std::uint16_t* used_ = nullptr;       // Flags, index, entries, the available index to kick for.
  std::uint16_t next_available_ = 0;
  std::uint16_t next_used_ = 0;
  std::uint16_t published_ = 0;
  Tracking tracking_;
  std::uint64_t last_order_ = 0;
  std::deque<std::uint16_t> leftovers_;
};

}  // namespace covol::vhost
