#include "frontend/nbd/replies.h"

namespace covol::nbd {
namespace {

constexpr std::uint32_t kSimpleMagic = 0x67446698;
constexpr std::uint32_t kChunkMagic = 0x668e33ef;
constexpr std::uint32_t kNoError = 0;
constexpr std::uint16_t kLastChunk = 1;

constexpr std::uint16_t kChunkData = 1;
constexpr std::uint16_t kChunkBlockStatus = 5;
constexpr std::uint16_t kChunkError = (1 << 15) + 1;

constexpr std::uint32_t kStateHole = 1 << 0;
constexpr std::uint32_t kStateZero = 1 << 1;

// `fields` begin the chunk's contents, and `data` ends them.
Reply chunk(const Request& request, std::uint16_t type, ByteView fields, Payload data = {}) {
  const auto length_bytes = static_cast<std::uint32_t>(fields.size() + data.bytes().size());
  return {pack(kChunkMagic, kLastChunk, type, request.cookie, length_bytes, fields),
          std::move(data)};
}

std::uint32_t state_of(Stretch::Kind kind) {
  switch (kind) {
    case Stretch::Kind::kHole:
      return kStateHole | kStateZero;
    case Stretch::Kind::kReserved:
      return kStateZero;
    case Stretch::Kind::kData:
      break;
  }
  return 0;
}

}  // namespace

// A guest is paused for the first, and gets an error for the second.
Failure failure_of(const Error& error) {
  return {error.code == Errc::kNoSpace ? WireError::kNoSpace : WireError::kIo, error.message};
}

Reply reply_done(const Request& request) { return {pack(kSimpleMagic, kNoError, request.cookie)}; }

Reply reply_failure(const Request& request, const Terms& terms, const Failure& failure) {
  const std::uint32_t error = raw(failure.error);
  if (!terms.structured_replies) return {pack(kSimpleMagic, error, request.cookie)};
  const std::string message = wire_message(failure.message);
  return chunk(request, kChunkError,
               pack(error, static_cast<std::uint16_t>(message.size()), message));
}

Reply reply_data(const Request& request, const Terms& terms, Payload data) {
  if (!terms.structured_replies) return {reply_done(request).head, std::move(data)};
  return chunk(request, kChunkData, pack(request.offset), std::move(data));
}

Reply reply_allocation(const Request& request, const std::vector<Stretch>& stretches) {
  const std::size_t most = request.has(CommandFlag::kOnlyOne) ? 1 : kMaxDescriptors;
  Bytes fields = pack(kAllocationContext);
  auto next = stretches.begin();
  for (std::size_t count = 0; count < most && next != stretches.end(); ++count) {
    const Stretch::Kind kind = next->kind;
    std::uint64_t length_bytes = 0;
    for (; next != stretches.end() && next->kind == kind; ++next) {
      length_bytes += next->length_bytes;
    }
    put_field(fields, static_cast<std::uint32_t>(length_bytes));
    put_field(fields, state_of(kind));
  }
  return chunk(request, kChunkBlockStatus, fields);
}

}  // namespace covol::nbd
