#include <bitset>
#include <random>

#include "base/codec.h"
#include "base/range_set.h"
#include "base/text.h"
#include "support/catch.h"

namespace covol::test {
namespace {

struct Older {
  std::uint16_t number = 0;
  std::string text;
  static auto fields(auto& self) { return std::tie(self.number, self.text); }
};

struct Newer {
  std::uint16_t number = 0;
  std::string text;
  std::vector<std::variant<Range, std::optional<std::int64_t>>> added = {Range{7, 8}};
  static auto fields(auto& self) { return std::tie(self.number, self.text, self.added); }
};

}  // namespace

TEST_CASE("records are encoded little-endian, with their lengths") {
  const Bytes bytes = encode(Older{0x0102, "a"});
  std::vector<int> values;
  for (const std::byte byte : bytes) values.push_back(std::to_integer<int>(byte));
  REQUIRE(values == std::vector<int>{7, 0, 0, 0, 2, 1, 1, 0, 0, 0, 'a'});
}

TEST_CASE("a record may grow at its end") {
  const Newer newer{5, "five", {std::optional<std::int64_t>(-3), Range{1, 2}}};
  REQUIRE(decode<Newer>(encode(newer)).value().added == newer.added);
  REQUIRE(decode<Older>(encode(newer)).value().text == "five");
  REQUIRE(decode<Newer>(encode(Older{5, "five"})).value().added == Newer{}.added);
}

TEST_CASE("a record that is cut short or claims too much does not decode") {
  Bytes bytes = encode(Newer{5, "five"});
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    REQUIRE_FALSE(decode<Newer>(ByteView(bytes).first(size)));
  }
  bytes[17] = std::byte{0xff};  // The top byte of the vector's count.
  REQUIRE_FALSE(decode<Newer>(bytes));
}

TEST_CASE("a range set agrees with a bitmap") {
  static constexpr std::uint64_t kSize = 2048;  // Enough for several pages.
  std::mt19937_64 random(1);
  const auto any_range = [&] {
    const std::uint64_t begin = random() % kSize;
    const std::uint64_t most = random() % 300 == 0 ? kSize : 6;
    return Range{begin, std::min(kSize, begin + random() % most)};
  };
  const auto bits_of = [](const std::vector<Range>& ranges) {
    std::bitset<kSize> bits;
    for (const Range range : ranges) {
      for (auto i = range.begin; i < std::min(range.end, kSize); ++i) bits.set(i);
    }
    return bits;
  };
  RangeSet set;
  std::bitset<kSize> model;
  for (int step = 0; step < 20000; ++step) {
    const Range changed = any_range();
    if (random() % 2 == 0) {
      set.add(changed);
      model |= bits_of({changed});
    } else {
      set.remove(changed);
      model &= ~bits_of({changed});
    }
    const Range asked = any_range();
    const auto window = bits_of({asked});
    REQUIRE(set.total() == model.count());
    REQUIRE(set.ranges().size() == (model & ~(model << 1)).count());
    REQUIRE(bits_of(set.ranges(asked)) == (model & window));
    REQUIRE(bits_of(set.gaps(asked)) == (~model & window));
    REQUIRE(set.covers(asked) == ((model & window) == window));
    REQUIRE(set.overlaps(asked) == (model & window).any());
    const Range gap = set.gap_around(asked.begin);
    REQUIRE(gap.empty() == model[asked.begin]);
    REQUIRE((bits_of({gap}) & model).none());
    REQUIRE((gap.empty() || gap.begin == 0 || model[gap.begin - 1]));
    REQUIRE((gap.end == Range::kNoEnd || model[gap.end]));
  }
}

TEST_CASE("a key tells its cluster and node") {
  const Uuid ours = Uuid::from_words(1, 2);
  const ReservationKey key = reservation_key(ours, NodeId{255});
  REQUIRE(node_of_key(ours, key) == NodeId{255});
  REQUIRE(key != reservation_key(ours, NodeId{0}));
  REQUIRE_FALSE(node_of_key(Uuid::from_words(1, 3), key));
  REQUIRE(Uuid::parse(ours.to_string()) == ours);
  REQUIRE_FALSE(Uuid::parse(std::string(32, 'g')));
}

TEST_CASE("text for people has no control characters or broken UTF-8") {
  REQUIRE(printable("caf\xc3\xa9 \xe2\x82\xac") == "caf\xc3\xa9 \xe2\x82\xac");
  REQUIRE(printable("a\nb\x1b[0m") == "a\\x0ab\\x1b[0m");
  REQUIRE(printable("\xc2\x9b\xff\xe2\x82") == "\\xc2\\x9b\\xff\\xe2\\x82");
  REQUIRE(format_size(2 * kGiB) == "2 GiB");
  REQUIRE(format_size(1536 * kGiB) == "1.5 TiB");
  REQUIRE(format_size(0) == "0 B");
}

}  // namespace covol::test
