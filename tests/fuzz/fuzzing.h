// What the fuzzers share. Each states what must hold with INVARIANT.
#pragma once

#include <fuzzer/FuzzedDataProvider.h>

#include "base/codec.h"
#include "base/invariant.h"

namespace covol::test {

inline Bytes take_bytes(FuzzedDataProvider& input, std::size_t count) {
  return input.ConsumeBytes<std::byte>(count);
}

inline Bytes take_rest(FuzzedDataProvider& input) {
  return take_bytes(input, input.remaining_bytes());
}

// A valid example with some bytes overwritten, cut out or put in; or anything at all. Starting from
// an example reaches the inner fields of a record without a stored corpus.
inline Bytes damaged(Bytes example, FuzzedDataProvider& input) {
  if (input.ConsumeBool()) return take_rest(input);
  while (input.remaining_bytes() > 0) {
    const auto at = input.ConsumeIntegralInRange<std::size_t>(0, example.size());
    const std::size_t cut =
        std::min(input.ConsumeIntegralInRange<std::size_t>(0, 8), example.size() - at);
    const Bytes put = take_bytes(input, input.ConsumeBool() ? cut : 1);
    example.erase(example.begin() + at, example.begin() + at + cut);
    example.insert(example.begin() + at, put.begin(), put.end());
  }
  return example;
}

// What has been decoded can be stored again, and then reads the same.
template <typename T>
void check_round_trip(const T& value) {
  const Bytes encoded = encode(value);
  const std::optional<T> again = decode<T>(encoded);
  INVARIANT(again.has_value() && encode(*again) == encoded);
}

}  // namespace covol::test
