#include "frontend/vhost/ring.h"

#include <atomic>
#include <cstring>
#include <map>

namespace covol::vhost {
namespace {

constexpr std::size_t kFlags = 0;
constexpr std::size_t kIndex = 1;
constexpr std::size_t kEntries = 2;
constexpr std::uint16_t kWantsNoInterrupt = 1;
// With the two margins that a write may get, one SCSI command still takes them.
constexpr std::size_t kMaxPieces = 1022;
// Even a request that is refused has its pages logged.
constexpr std::uint64_t kMaxChainBytes = 64 * kMiB;

template <typename T>
T load(T& field) {
  return std::atomic_ref(field).load(std::memory_order_acquire);
}

template <typename T>
void store(T& field, std::type_identity_t<T> value) {
  std::atomic_ref(field).store(value, std::memory_order_release);
}

Error malformed(const char* what) { return {Errc::kProtocol, what}; }

Descriptor descriptor_at(const std::byte* table, std::uint32_t index) {
  Descriptor descriptor;
  std::memcpy(&descriptor, table + index * sizeof descriptor, sizeof descriptor);
  // Or the compiler might read the guest's memory again, after the checks.
  std::atomic_signal_fence(std::memory_order_seq_cst);
  return descriptor;
}

template <typename Span>
void join(std::vector<Span>& pieces, ByteSpan piece) {
  if (!pieces.empty() && pieces.back().data() + pieces.back().size() == piece.data()) {
    pieces.back() = {pieces.back().data(), pieces.back().size() + piece.size()};
  } else {
    pieces.push_back(piece);
  }
}

Status append(Chain& chain, Descriptor descriptor) {
  const bool writable = (descriptor.flags & Descriptor::kWritable) != 0;
  if (!writable && !chain.writable.empty()) return malformed("a request has data after its reply");
  chain.bytes += descriptor.length_bytes;
  if (chain.bytes > kMaxChainBytes) return malformed("a request is far too large");
  for (std::uint64_t done = 0; done < descriptor.length_bytes;) {
    const ByteSpan piece =
        chain.memory->at(descriptor.address + done, descriptor.length_bytes - done);
    if (piece.empty()) return malformed("a descriptor points outside the guest's memory");
    writable ? join(chain.writable, piece) : join(chain.readable, piece);
    done += piece.size();
  }
  if (chain.readable.size() + chain.writable.size() > kMaxPieces) {
    return malformed("a request is in too many pieces");
  }
  return {};
}

}  // namespace

Status Ring::locate(const RingAddresses& addresses) {
  if (!terms_.memory) return malformed("a queue starts before the guest has shared memory");
  const GuestMemory& memory = *terms_.memory;
  const std::uint64_t edges = (kEntries + 1) * sizeof(std::uint16_t);
  const std::byte* descriptors =
      memory.at_front_end(addresses.descriptors, size_ * sizeof(Descriptor), alignof(Descriptor));
  std::byte* available = memory.at_front_end(
      addresses.available, edges + size_ * sizeof(std::uint16_t), alignof(std::uint16_t));
  std::byte* used =
      memory.at_front_end(addresses.used, edges + size_ * sizeof(UsedEntry), alignof(UsedEntry));
  if (descriptors == nullptr || available == nullptr || used == nullptr) {
    return malformed("a queue is misaligned, or outside the guest's shared memory");
  }
  addresses_ = addresses;
  memory_ = terms_.memory;
  descriptors_ = descriptors;
  available_ = reinterpret_cast<std::uint16_t*>(available);
  used_ = reinterpret_cast<std::uint16_t*>(used);
  return {};
}

UsedEntry& Ring::used_entry(std::uint16_t index) const {
  return reinterpret_cast<UsedEntry*>(used_ + kEntries)[index % size_];
}

void Ring::settle_tracking(std::uint16_t from) {
  for (; from != published_; ++from) {
    const std::uint32_t head = load(used_entry(from).head);
    if (head < size_) store(tracking_.orders[head], 0);
  }
  store(*tracking_.settled, published_ + 1U);
}

void Ring::start(std::uint16_t base, Tracking tracking) {
  next_used_ = published_ = load(used_[kIndex]);
  next_available_ = base;
  tracking_ = tracking;
  const std::uint64_t settled = load(*tracking_.settled);
  settle_tracking(settled == 0 ? published_ : static_cast<std::uint16_t>(settled - 1));
  if (settled == 0) return;
  std::multimap<std::uint64_t, std::uint16_t> heads;
  for (std::uint32_t head = 0; head < size_; ++head) {
    const std::uint64_t order = load(tracking_.orders[head]);
    if (order != 0) heads.emplace(order, static_cast<std::uint16_t>(head));
  }
  for (const auto& [order, head] : heads) {
    leftovers_.push_back(head);
    last_order_ = order;
  }
  next_available_ = static_cast<std::uint16_t>(published_ + leftovers_.size());
}

std::uint16_t Ring::waiting() const {
  return static_cast<std::uint16_t>(load(available_[kIndex]) - next_available_);
}

Result<Chain> Ring::follow(std::uint16_t head) const {
  Chain chain{.head = head, .memory = memory_};
  const std::byte* table = descriptors_;
  std::uint32_t table_size = size_;
  bool indirect = false;
  for (std::uint32_t index = head, visits = 0;;) {
    if (index >= table_size) return malformed("a descriptor's number is beyond its table");
    if (++visits > table_size) return malformed("descriptors form a loop");
    const Descriptor descriptor = descriptor_at(table, index);
    if ((descriptor.flags & Descriptor::kIndirect) != 0) {
      const ByteSpan inner = memory_->at(descriptor.address, descriptor.length_bytes);
      table_size = descriptor.length_bytes / sizeof(Descriptor);
      if (std::exchange(indirect, true) || inner.size() != descriptor.length_bytes ||
          inner.size() % sizeof(Descriptor) != 0 || table_size > kMaxRingSize) {
        return malformed("a table of descriptors is nested, misshapen or outside the memory");
      }
      table = inner.data();
      index = visits = 0;
      continue;
    }
    if (const Status added = append(chain, descriptor); !added.ok()) return added.error();
    if ((descriptor.flags & Descriptor::kContinues) == 0) break;
    index = descriptor.next;
  }
  if (chain.writable.empty()) return malformed("a request has no room for its status");
  return chain;
}

Result<std::optional<Chain>> Ring::take() {
  const bool is_new = leftovers_.empty();
  if (is_new && waiting() == 0) {
    if (terms_.has(kEventIndex)) {
      std::uint16_t& kick_at = used_[kEntries + size_ * sizeof(UsedEntry) / sizeof(*used_)];
      store(kick_at, next_available_);
      note_used_changed(&kick_at, sizeof kick_at);
      std::atomic_thread_fence(std::memory_order_seq_cst);
    }
    if (waiting() == 0) return std::optional<Chain>();
  }
  if (waiting() > size_) return malformed("a queue has more requests than it can hold");
  const std::uint16_t head =
      is_new ? load(available_[kEntries + next_available_ % size_]) : leftovers_.front();
  Result<Chain> chain = follow(head);
  if (!chain.ok()) return chain.error();
  if (is_new) {
    ++next_available_;
    store(tracking_.orders[head], ++last_order_);
  } else {
    leftovers_.pop_front();
  }
  return std::optional(std::move(*chain));
}

void Ring::note_used_changed(const void* field, std::size_t length_bytes) const {
  if (!terms_.log || (addresses_.flags & RingAddresses::kLogged) == 0) return;
  const auto offset = static_cast<const char*>(field) - reinterpret_cast<const char*>(used_);
  terms_.log->mark(addresses_.used_in_log + offset, length_bytes);
}

void Ring::give_back(const Chain& chain) {
  std::uint32_t written_bytes = 0;
  for (const ByteSpan piece : chain.writable) {
    written_bytes += static_cast<std::uint32_t>(piece.size());
    if (terms_.log && terms_.has(kLogsWrites)) chain.memory->mark(piece, *terms_.log);
  }
  UsedEntry& entry = used_entry(next_used_++);
  entry = {chain.head, written_bytes};
  note_used_changed(&entry, sizeof entry);
}

bool Ring::publish() {
  if (published_ == next_used_) return false;
  const std::uint16_t before = std::exchange(published_, next_used_);
  store(used_[kIndex], published_);
  note_used_changed(&used_[kIndex], sizeof *used_);
  settle_tracking(before);
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (terms_.has(kEventIndex))
    return passes(load(available_[kEntries + size_]), before, published_);
  return (load(available_[kFlags]) & kWantsNoInterrupt) == 0;
}

}  // namespace covol::vhost
