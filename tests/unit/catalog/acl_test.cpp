#include "catalog/acl.h"

#include "base/codec.h"
#include "support/catch.h"

namespace covol::test {
namespace {

// Pairs of tag and permissions.
Bytes acl_of(const std::vector<std::pair<std::uint16_t, std::uint16_t>>& entries) {
  Encoder encoder;
  encoder.put(std::uint32_t{2});
  for (const auto& [tag, permissions] : entries) {
    encoder.put(tag);
    encoder.put(permissions);
    encoder.put(std::uint32_t{1000});
  }
  return encoder.take();
}

}  // namespace

TEST_CASE("a mode's group bits stand for an ACL's mask, or else for its owning group") {
  Acl masked = Acl::parse(acl_of({{1, 6}, {2, 7}, {4, 4}, {16, 5}, {32, 0}})).value_or(Acl{});
  REQUIRE(masked.permissions() == 0650);
  masked.set_permissions(0711);
  REQUIRE(masked.value() == acl_of({{1, 7}, {2, 7}, {4, 4}, {16, 1}, {32, 1}}));
  const Acl plain = Acl::parse(acl_of({{1, 6}, {4, 4}, {32, 0}})).value_or(Acl{});
  REQUIRE(plain.is_plain());
  REQUIRE(plain.permissions() == 0640);
}

TEST_CASE("a malformed ACL is refused") {
  Bytes cut = acl_of({{1, 6}, {4, 4}, {32, 0}});
  cut.pop_back();
  for (const Bytes& value :
       {Bytes{}, cut, acl_of({}), acl_of({{1, 8}, {4, 4}, {32, 0}}),
        acl_of({{4, 4}, {1, 6}, {32, 0}}), acl_of({{1, 6}, {2, 7}, {4, 4}, {32, 0}}),
        acl_of({{1, 6}, {4, 4}, {32, 0}, {64, 0}})}) {
    REQUIRE_FALSE(Acl::parse(value));
  }
}

}  // namespace covol::test
