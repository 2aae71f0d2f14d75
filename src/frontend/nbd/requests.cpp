#include "frontend/nbd/requests.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace covol::nbd {
namespace {

constexpr std::uint32_t kRequestMagic = 0x25609513;
constexpr std::size_t kHeaderBytes = 28;

// Nothing for an unknown command. Any command may carry FUA.
std::optional<unsigned> flags_allowed(Command command, const Terms& terms) {
  const unsigned fua = raw(CommandFlag::kFua);
  switch (command) {
    case Command::kRead:
      return terms.structured_replies ? fua | raw(CommandFlag::kDontFragment) : fua;
    case Command::kWriteZeroes:
      return fua | raw(CommandFlag::kNoHole) |
             (terms.shape.thin ? raw(CommandFlag::kFastZero) : 0U);
    case Command::kBlockStatus:
      return fua | raw(CommandFlag::kOnlyOne);
    case Command::kWrite:
    case Command::kDisconnect:
    case Command::kFlush:
    case Command::kTrim:
      return fua;
  }
  return std::nullopt;
}

// Nothing without the magic number.
std::optional<Request> read_header(ByteView bytes) {
  WireReader in(bytes.first(kHeaderBytes));
  if (in.get<std::uint32_t>() != kRequestMagic) return std::nullopt;
  Request request;
  request.flags = in.get<std::uint16_t>();
  request.command = Command{in.get<std::uint16_t>()};
  request.cookie = in.get<std::uint64_t>();
  request.offset = in.get<std::uint64_t>();
  request.length_bytes = in.get<std::uint32_t>();
  return request;
}

}  // namespace

std::optional<Failure> check(const Request& request, const Terms& terms) {
  const Command command = request.command;
  const std::optional<unsigned> allowed = flags_allowed(command, terms);
  if (!allowed) return Failure{WireError::kInvalid, "this server does not know that command"};
  if ((request.flags & ~*allowed) != 0) {
    return Failure{WireError::kInvalid, "the command does not take those flags"};
  }
  if (command == Command::kFlush || command == Command::kDisconnect) {
    if (request.offset == 0 && request.length_bytes == 0) return std::nullopt;
    return Failure{WireError::kInvalid, "the command takes no offset or length"};
  }
  const bool writes = command == Command::kWrite || command == Command::kWriteZeroes;
  if (terms.shape.read_only && (writes || command == Command::kTrim)) {
    return Failure{WireError::kNotPermitted, "the export is read-only"};
  }
  if (command == Command::kBlockStatus && !terms.block_status) {
    return Failure{WireError::kInvalid, "base:allocation was not selected for this export"};
  }
  if (request.length_bytes == 0) return Failure{WireError::kInvalid, "the length is zero"};
  const std::uint64_t size_bytes = terms.shape.size_bytes;
  if (request.offset > size_bytes || request.length_bytes > size_bytes - request.offset) {
    return Failure{writes ? WireError::kNoSpace : WireError::kInvalid,
                   "the request goes beyond the end of the export"};
  }
  if (command == Command::kRead && request.length_bytes > kMaxPayloadBytes) {
    return Failure{terms.structured_replies ? WireError::kOverflow : WireError::kInvalid,
                   "a read may have at most 32 MiB"};
  }
  return std::nullopt;
}

void put_request(Bytes& stream, const Request& request) {
  put_field(stream, ByteView(pack(kRequestMagic, request.flags, raw(request.command),
                                  request.cookie, request.offset, request.length_bytes)));
  put_field(stream, ByteView(request.payload.bytes()));
}

void RequestParser::put_rest(Bytes& stream) const {
  if (partial_) put_request(stream, *partial_);
  stream.resize(stream.size() - missing().size());
  put_field(stream, ByteView(buffer_.bytes().subspan(begin_, end_ - begin_)));
}

ByteSpan RequestParser::missing() const {
  return partial_ ? partial_->payload.bytes().subspan(payload_filled_) : ByteSpan();
}

bool RequestParser::has_header() const {
  return fault_.empty() && !partial_ && end_ - begin_ >= kHeaderBytes;
}

std::size_t RequestParser::upcoming_bytes() const {
  if (!has_header()) return 0;
  const std::optional<Request> request = read_header(buffer_.bytes().subspan(begin_));
  return request && request->data_bytes() <= kMaxPayloadBytes ? request->data_bytes() : 0;
}

void RequestParser::start_request() {
  std::optional<Request> request = read_header(buffer_.bytes().subspan(begin_));
  begin_ += kHeaderBytes;
  if (!request) {
    fault_ = "a request does not begin with the magic number";
    return;
  }
  const bool has_payload = request->command == Command::kWrite;
  if (has_payload && request->length_bytes > kMaxPayloadBytes) {
    fault_ = "a write has more than 32 MiB";
  } else {
    if (has_payload) request->payload = Payload(request->length_bytes);
    partial_ = std::move(request);
    payload_filled_ = 0;
  }
}

std::optional<Request> RequestParser::next() {
  if (has_header()) start_request();
  const std::size_t count = std::min(missing().size(), end_ - begin_);
  std::ranges::copy(buffer_.bytes().subspan(begin_, count), missing().begin());
  begin_ += count;
  payload_filled_ += count;
  if (!missing().empty()) return std::nullopt;
  return std::exchange(partial_, std::nullopt);
}

ByteSpan RequestParser::room() {
  INVARIANT(fault_.empty() && end_ - begin_ < kHeaderBytes);
  if (fills_directly()) return missing();
  const ByteSpan all = buffer_.bytes();
  std::memmove(all.data(), all.data() + begin_, end_ - begin_);
  end_ -= std::exchange(begin_, 0);
  return all.subspan(end_);
}

void RequestParser::filled(std::size_t count) {
  (fills_directly() ? payload_filled_ : end_) += count;
}

}  // namespace covol::nbd
