#include "cluster/settings.h"

#include "unit/cluster/samples.h"

namespace covol::test {
namespace {

using namespace std::chrono_literals;

TEST_CASE("dead_after is stored in one form, and only within its limits") {
  Registry registry = registry_of(1);
  CHECK(dead_after(registry) == 4s);
  for (const auto& [text, value] : {std::pair("3s", 3s), {"10 Min", 600s}, {"1m30s", 90s}}) {
    REQUIRE(set_cluster_setting(registry, "dead_after", text).ok());
    CHECK(dead_after(registry) == value);
  }
  CHECK(cluster_settings(registry).back().value == "90s");
  CHECK(barrier_wait(registry) == 0s);
  REQUIRE(set_cluster_setting(registry, "barrier_wait", "30s").ok());
  CHECK(barrier_wait(registry) == 30s);

  const Registry before = registry;
  const auto refusal = [&](std::string_view key, std::string_view value) {
    return outcome(set_cluster_setting(registry, key, value));
  };
  CHECK(contains(refusal("dead_after", "2999ms"), "from 3s to 10m"));
  CHECK(contains(refusal("dead_after", "601s"), "out of range"));
  CHECK(contains(refusal("dead_after", "4"), "not a duration"));
  CHECK(contains(refusal("dead-after", "4s"), "nearest is 'dead_after'"));
  CHECK(set_cluster_setting(registry, "dead_after", "90 s").ok());
  CHECK(registry == before);
}

TEST_CASE("a stored setting that cannot be read counts as the default") {
  Registry registry = registry_of(1);
  registry.settings = {{"unheard_of", "1"}, {"dead_after", "1ms"}};
  CHECK(dead_after(registry) == 4s);
}

TEST_CASE("redirection is set for one volume") {
  Registry registry = registry_of(1);
  registry.volumes = {{.id = random_uuid(), .name = "A"}, {.id = random_uuid(), .name = "B"}};
  const Registry before = registry;
  CHECK(set_redirected(registry, registry.volumes[1].id, false).ok());
  CHECK(set_redirected(registry, random_uuid(), true).is(Errc::kNotFound));
  CHECK(registry == before);

  for (const bool redirected : {true, false}) {
    CHECK(set_redirected(registry, registry.volumes[1].id, redirected).ok());
    CHECK(is_redirected(registry.volumes[1]) == redirected);
    CHECK_FALSE(is_redirected(registry.volumes[0]));
  }
}

}  // namespace
}  // namespace covol::test
