#include "frontend/fuse/unanswered.h"

#include <linux/fuse.h>

#include <algorithm>

namespace covol::fuse {
namespace {

// FUSE_UNIQUE_RESEND, which Debian 12's kernel headers lack.
constexpr std::uint64_t kResent = std::uint64_t{1} << 63;

template <typename T>
T part_of(ByteView request, std::size_t offset = 0) {
  T part{};
  const ByteSpan room = std::as_writable_bytes(std::span(&part, 1));
  if (request.size() >= offset + room.size()) {
    std::ranges::copy(request.subspan(offset, room.size()), room.begin());
  }
  return part;
}

CallId call_numbered(std::uint64_t unique) { return CallId{unique & ~kResent}; }

}  // namespace

CallId call_of(ByteView request) { return call_numbered(part_of<fuse_in_header>(request).unique); }

void Unanswered::add(ByteView request) {
  const auto header = part_of<fuse_in_header>(request);
  if (header.opcode == FUSE_FORGET || header.opcode == FUSE_BATCH_FORGET) return;
  if (header.opcode == FUSE_INTERRUPT) {
    const auto target = part_of<fuse_interrupt_in>(request, sizeof header);
    const auto found = requests_.find(call_numbered(target.unique));
    if (found != requests_.end()) found->second.interrupt.assign(request.begin(), request.end());
    return;
  }
  Request& it = requests_[call_numbered(header.unique)];
  if (header.opcode != FUSE_WRITE) it.copy.assign(request.begin(), request.end());
  it.bytes = header.opcode == FUSE_WRITE ? request : ByteView(it.copy);
}

CallId Unanswered::remove(std::uint64_t unique) {
  requests_.erase(call_numbered(unique));
  return call_numbered(unique);
}

std::set<CallId> Unanswered::calls() const {
  std::set<CallId> found;
  for (const auto& [call, request] : requests_) found.insert(call);
  return found;
}

std::vector<Bytes> Unanswered::all() const {
  std::vector<Bytes> found;
  for (const auto& [call, request] : requests_) {
    found.emplace_back(request.bytes.begin(), request.bytes.end());
    if (!request.interrupt.empty()) found.push_back(request.interrupt);
  }
  return found;
}

}  // namespace covol::fuse
