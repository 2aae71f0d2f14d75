#include "cluster/file_holders.h"

#include "support/catch.h"

namespace covol::test {
namespace {

TEST_CASE("only the locks that QEMU would take are given its meaning") {
  CHECK(meaning_to_qemu({.bytes = {100, 102}}) == "uses read, write");
  CHECK(meaning_to_qemu({.bytes = {203, 204}}) == "forbids resize");
  for (const Range bytes : {Range::all(), {99, 101}, {103, 105}, {100, 202}, {102, 101}}) {
    CHECK(meaning_to_qemu({.bytes = bytes}).empty());
  }
  CHECK(meaning_to_qemu({.type = LockType::kExclusive, .bytes = {100, 101}}).empty());
}

}  // namespace
}  // namespace covol::test
