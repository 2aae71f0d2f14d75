// Any bytes in the transmission phase, in pieces of any size.
#include "frontend/nbd/replies.h"
#include "fuzz/fuzzing.h"

namespace covol::test {
namespace {

using nbd::Command;

constexpr std::uint32_t kMagic = 0x25609513;
constexpr std::uint32_t kMaxExampleBytes = 80 * kKiB;  // More than the parser's buffer.
constexpr std::size_t kMaxPieces = 64;                 // After these, the pieces are large.

// Some well-framed requests, then anything.
Bytes stream_of(FuzzedDataProvider& input) {
  Bytes stream;
  for (int left = input.ConsumeIntegralInRange(0, 6); left > 0; --left) {
    const auto command = input.ConsumeIntegralInRange<std::uint16_t>(0, 8);
    const auto length_bytes = input.ConsumeIntegralInRange<std::uint32_t>(0, kMaxExampleBytes);
    nbd::put_field(
        stream, nbd::pack(kMagic, input.ConsumeIntegralInRange<std::uint16_t>(0, 32), command,
                          std::uint64_t{7}, input.ConsumeIntegral<std::uint64_t>(), length_bytes));
    if (command == raw(Command::kWrite)) {
      stream.resize(stream.size() + length_bytes, static_cast<std::byte>(left));
    }
  }
  return damaged(std::move(stream), input);
}

// The request is the next one in `expected`, and if it is let through it is harmless.
void check_request(const nbd::Request& request, nbd::WireReader& expected, nbd::Terms terms) {
  const Bytes header = nbd::pack(kMagic, request.flags, raw(request.command), request.cookie,
                                 request.offset, request.length_bytes);
  INVARIANT(nbd::pack(expected.text(header.size())) == header);
  const bool writes = request.command == Command::kWrite;
  const std::string_view payload = expected.text(writes ? request.length_bytes : 0);
  const ByteView parsed = request.payload.bytes();
  INVARIANT(payload == nbd::WireReader(parsed).text(parsed.size()));

  if (const std::optional<nbd::Failure> failure = check(request, terms)) {
    INVARIANT(reply_failure(request, terms, *failure).size_bytes() >= 16);
    return;
  }
  const Range bytes = request.bytes();
  INVARIANT(bytes.begin <= bytes.end && bytes.end <= terms.shape.size_bytes);
  INVARIANT(raw(request.command) <= raw(Command::kBlockStatus));
  INVARIANT(request.command != Command::kRead || bytes.size() <= nbd::kMaxPayloadBytes);
  INVARIANT(request.command != Command::kBlockStatus || terms.block_status);
  const bool changes =
      writes || request.command == Command::kTrim || request.command == Command::kWriteZeroes;
  INVARIANT(!changes || !terms.shape.read_only);
}

void fuzz(FuzzedDataProvider& input) {
  const nbd::Terms terms{{input.ConsumeIntegral<std::uint64_t>(), input.ConsumeBool()},
                         input.ConsumeBool(),
                         input.ConsumeBool()};
  const auto piece_bytes = input.ConsumeIntegralInRange<std::size_t>(1, kMaxExampleBytes);
  const Bytes stream = stream_of(input);
  nbd::WireReader expected(stream);
  nbd::RequestParser parser;
  ByteView left = stream;
  for (std::size_t pieces = 0; !left.empty() && parser.fault().empty(); ++pieces) {
    const ByteSpan room = parser.room();
    INVARIANT(!room.empty());
    const std::size_t count =
        std::min({room.size(), left.size(), pieces < kMaxPieces ? piece_bytes : left.size()});
    std::copy_n(left.data(), count, room.data());
    left = left.subspan(count);
    parser.filled(count);
    while (const std::optional<nbd::Request> request = parser.next()) {
      check_request(*request, expected, terms);
    }
  }
  // No whole request has been missed.
  const bool framed = expected.get<std::uint32_t>() == kMagic;
  expected.get<std::uint16_t>();
  const bool writes = expected.get<std::uint16_t>() == raw(Command::kWrite);
  expected.text(16);
  const auto length_bytes = expected.get<std::uint32_t>();
  expected.text(writes ? length_bytes : 0);
  INVARIANT(!framed || expected.failed());
}

}  // namespace
}  // namespace covol::test

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  FuzzedDataProvider input(data, size);
  covol::test::fuzz(input);
  return 0;
}
