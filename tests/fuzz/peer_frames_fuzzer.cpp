// What one node sends another: frames, and the messages in them.
#include <array>

#include "fuzz/fuzzing.h"
#include "protocol/forwarding.h"
#include "protocol/messages.h"
#include "rpc/frames.h"

namespace covol::test {
namespace {

// Any one of the alternatives, with its default values.
template <typename... Ts>
void pick(std::variant<Ts...>& choice, FuzzedDataProvider& input) {
  const auto wanted = input.ConsumeIntegralInRange<std::size_t>(0, sizeof...(Ts) - 1);
  std::size_t index = 0;
  ((index++ == wanted ? void(choice.template emplace<Ts>()) : void()), ...);
}

void fuzz_from_node(FuzzedDataProvider& input) {
  msg::FromNode example;
  pick(example, input);
  if (auto* request = std::get_if<msg::Request>(&example)) pick(request->operation, input);
  if (auto* hello = std::get_if<msg::Hello>(&example)) hello->files.resize(1);
  const auto message = msg::from_node(damaged(msg::to_frame(example), input));
  if (message) check_round_trip(*message);
}

void fuzz_from_coordinator(FuzzedDataProvider& input) {
  msg::FromCoordinator example;
  pick(example, input);
  if (auto* demand = std::get_if<msg::Demand>(&example)) pick(demand->wish, input);
  if (auto* reply = std::get_if<msg::Reply>(&example)) {
    *reply = {.error = Error{}, .inodes = {{kRootInode, Attributes{}}}, .names = {{}}};
  }
  const auto message = msg::from_coordinator(damaged(msg::to_frame(example), input));
  if (message) check_round_trip(*message);
}

template <typename T>
void fuzz_record(const T& example, FuzzedDataProvider& input) {
  const Bytes frame = damaged(encode(example), input);
  const std::optional<T> record = decode<T>(frame);
  if (record) check_round_trip(*record);
}

void fuzz_forwarded_request(FuzzedDataProvider& input) {
  fwd::Request example;
  pick(example.operation, input);
  fuzz_record(example, input);
}

void fuzz_forwarded_reply(FuzzedDataProvider& input) {
  const Bytes data(4);
  fuzz_record(fwd::Reply{.error = Error{}, .data = {{data}}}, input);
}

// TCP hands the bytes over in pieces, which may end anywhere.
void fuzz_framing(FuzzedDataProvider& input) {
  const auto piece_bytes = input.ConsumeIntegralInRange<std::size_t>(1, 16);
  const Bytes bytes = damaged(encode(Bytes(3)), input);
  rpc::FrameReader reader(kKiB);
  rpc::FrameWriter writer;
  for (ByteView left = bytes; !left.empty() && !reader.failed();) {
    const std::size_t count = std::min({piece_bytes, left.size(), reader.room().size()});
    std::ranges::copy(left.first(count), reader.room().begin());
    left = left.subspan(count);
    if (std::optional<Bytes> frame = reader.filled(count)) writer.push(std::move(*frame));
  }
  std::array<ByteView, 2> pieces;
  for (ByteView left = bytes; !writer.empty();) {
    const ByteView next = writer.next(pieces).front();
    const std::size_t count = std::min(piece_bytes, next.size());
    INVARIANT(count <= left.size() && std::ranges::equal(next.first(count), left.first(count)));
    left = left.subspan(count);
    writer.sent(count);
  }
}

void fuzz(FuzzedDataProvider& input) {
  input.PickValueInArray({&fuzz_from_node, &fuzz_from_coordinator, &fuzz_forwarded_request,
                          &fuzz_forwarded_reply, &fuzz_framing})(input);
}

}  // namespace
}  // namespace covol::test

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  FuzzedDataProvider input(data, size);
  covol::test::fuzz(input);
  return 0;
}
