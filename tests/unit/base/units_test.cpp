#include "base/units.h"

#include "base/spelling.h"
#include "support/catch.h"

namespace covol {
namespace {

using namespace std::chrono_literals;
using test::contains;
using test::outcome;
using test::value_of;

TEST_CASE("a size means the same however its unit is typed") {
  const std::string text = GENERATE("2G", "2g", "2GiB", "2 gib", "2GB", "2Gi", " 2 G ", "2048M",
                                    "2147483648", "2147483648 bytes", "2.0G");
  CAPTURE(text);
  CHECK(value_of(parse_size(text)) == 2 * kGiB);
}

TEST_CASE("sizes may be zero, fractional or as large as 64 bits hold") {
  CHECK(value_of(parse_size("0")) == 0);
  CHECK(value_of(parse_size("1.5T")) == 1536 * kGiB);
  CHECK(value_of(parse_size("0.1K")) == 102);
  CHECK(value_of(parse_size("15.5E")) == std::uint64_t{31} << 59);
  CHECK(value_of(parse_size("18446744073709551615")) == UINT64_MAX);
}

TEST_CASE("a size that overflows is refused") {
  const std::string text = GENERATE("16E", "18446744073709551616", "17179869184G");
  CHECK(contains(outcome(parse_size(text)), "\"" + text + "\" is too large"));
}

TEST_CASE("what is not a size is refused with examples") {
  const std::string text =
      GENERATE("", "G", "-1", "2X", "2GG", "2 G B", "1,5G", "1.5", "1.G", "0x10", "1 024");
  CAPTURE(text);
  CHECK(contains(outcome(parse_size(text)), "is not a size: write"));
}

TEST_CASE("durations take short units, long units and sums") {
  CHECK(value_of(parse_duration("0")) == 0s);
  CHECK(value_of(parse_duration("250ms")) == 250ms);
  CHECK(value_of(parse_duration("4s")) == 4s);
  CHECK(value_of(parse_duration("4 Seconds")) == 4s);
  CHECK(value_of(parse_duration("1.5h")) == 90min);
  CHECK(value_of(parse_duration("1h 30m")) == 90min);
  CHECK(value_of(parse_duration("7d")) == 168h);
}

TEST_CASE("a duration needs a unit and must fit") {
  const std::string text = GENERATE("", "4", "s", "-4s", "4x", "1h30");
  CAPTURE(text);
  CHECK(contains(outcome(parse_duration(text)), "is not a duration"));
  CHECK(contains(outcome(parse_duration("106752d")), "too long"));
  CHECK(contains(outcome(parse_duration("100000d 100000d")), "too long"));
}

TEST_CASE("a printed duration reads back") {
  const Duration duration = GENERATE(as<Duration>{}, 0s, 1ns, 1500ms, 90s, 2h, 48h);
  CHECK(value_of(parse_duration(format_duration(duration))) == duration);
  CHECK(format_duration(90s) == "90s");
  CHECK(format_duration(120min) == "2h");
}

TEST_CASE("the nearest name forgives slips, case and missing words") {
  const std::vector<std::string> names = {"name", "state_dir", "mount_root", "log_level"};
  CHECK(nearest_name("nmae", names) == "name");
  CHECK(nearest_name("STATE-DIR", names) == "state_dir");
  CHECK(nearest_name("root", names) == "mount_root");
  CHECK(nearest_name("node_name", names) == "name");
  CHECK(nearest_name("name", {}).empty());
}

}  // namespace
}  // namespace covol
