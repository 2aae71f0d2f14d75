#include "cluster/names.h"

#include "support/catch.h"

namespace covol::test {
namespace {

TEST_CASE("a name that could leave its folder or garble a table is refused") {
  const std::string name =
      GENERATE(as<std::string>(), "", ".", "..", "a/b", "/", "../x", "a\nb", "\x1b[2J", "\xff",
               " a", "a ", std::string("a\0b", 3), std::string(65, 'a'));
  CAPTURE(name);
  CHECK(contains(outcome(check_name("volume", name)), "not a valid volume name"));
}

TEST_CASE("any other name will do") {
  const std::string name =
      GENERATE(as<std::string>(), "Volume1", "a b", "..a", "Größe", "$(x);'", std::string(64, 'a'));
  REQUIRE_OK(check_name("volume", name));
}

TEST_CASE("a file's path is split into volume and names, whatever bytes they hold") {
  const VolumePath path = value_of(parse_volume_path("./V//a/./\xff\n/..b/"));
  CHECK(path.volume == "V");
  CHECK(path.components == std::vector<std::string>{"a", "\xff\n", "..b"});
}

TEST_CASE("a path that climbs out of its volume, or names no file, is refused") {
  const std::string path = GENERATE(as<std::string>(), "", "V", "V/", "V/.", "/V/a", "V/../W/a",
                                    "../V/a", "V/a/..", std::string("V/a\0", 4));
  CAPTURE(path);
  CHECK(parse_volume_path(path).is(Errc::kInvalidArgument));
}

}  // namespace
}  // namespace covol::test
