// Any bytes from a client, and any answers from the exports.
#include "frontend/nbd/handshake.h"
#include "fuzz/fuzzing.h"

namespace covol::test {
namespace {

using nbd::Handshake;
using Next = Handshake::Next;

Bytes counted_text(FuzzedDataProvider& input) {
  const std::string text =
      input.PickValueInArray({"", "disk", "other", "base:", "base:allocation", "\xff"});
  return nbd::pack(static_cast<std::uint32_t>(text.size()), text);
}

Bytes option_data(FuzzedDataProvider& input) {
  switch (input.ConsumeIntegralInRange(0, 3)) {
    case 0:
      return {};
    case 1:
      return nbd::pack(counted_text(input), std::uint16_t{1},
                       input.ConsumeIntegralInRange<std::uint16_t>(0, 4));
    case 2:
      return nbd::pack(counted_text(input), std::uint32_t{1}, counted_text(input));
    default:
      return take_bytes(input, input.ConsumeIntegral<std::uint8_t>());
  }
}

// Some well-framed options, then anything.
Bytes stream_of(FuzzedDataProvider& input) {
  Bytes stream = nbd::pack(input.ConsumeIntegralInRange<std::uint32_t>(0, 4));
  for (int left = input.ConsumeIntegralInRange(0, 12); left > 0; --left) {
    const auto option = input.ConsumeIntegralInRange<std::uint32_t>(0, 12);
    const Bytes data = option_data(input);
    nbd::put_field(stream, nbd::pack(std::string_view("IHAVEOPT"), option,
                                     static_cast<std::uint32_t>(data.size()), data));
  }
  return damaged(std::move(stream), input);
}

// Whole replies, and nothing else.
void check_replies(const Bytes& output) {
  nbd::WireReader in(output);
  while (!in.finished()) {
    const auto magic = in.get<std::uint64_t>();
    in.get<std::uint64_t>();
    in.text(in.get<std::uint32_t>());
    INVARIANT(magic == 0x3e889045565a9 && !in.failed());
  }
}

void fuzz(FuzzedDataProvider& input) {
  const bool forced = input.ConsumeBool();
  const DiskShape shape{input.ConsumeIntegral<std::uint64_t>(), input.ConsumeBool()};
  const Bytes stream = stream_of(input);
  ByteView left = stream;
  Handshake handshake(forced ? nbd::Security::kForcedTls : nbd::Security::kPlain);
  handshake.take_output();
  bool trusted = !forced;

  while (handshake.next() != Next::kTransmit) {
    check_replies(handshake.take_output());
    const Next next = handshake.next();
    if (next == Next::kHangUp) return;
    if (next == Next::kReceive) {
      const std::size_t wanted = handshake.wanted_bytes();
      INVARIANT(wanted > 0 && wanted <= nbd::kMaxOptionBytes);
      if (left.size() < wanted) return;
      handshake.receive(left.first(wanted));
      left = left.subspan(wanted);
    } else if (next == Next::kStartTls) {
      INVARIANT(!trusted);
      trusted = true;
      handshake.tls_started();
    } else if (next == Next::kList) {
      INVARIANT(trusted);
      handshake.list({"disk"});
    } else {
      INVARIANT(trusted);
      const std::string name = handshake.export_name();
      handshake.answer(name == "disk" ? Result<DiskShape>(shape) : Error{Errc::kNotFound, name});
    }
  }
  const nbd::Terms& terms = handshake.terms();
  INVARIANT(handshake.export_name() == "disk" && terms.shape.size_bytes == shape.size_bytes);
  INVARIANT(terms.structured_replies || !terms.block_status);
}

}  // namespace
}  // namespace covol::test

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  FuzzedDataProvider input(data, size);
  covol::test::fuzz(input);
  return 0;
}
