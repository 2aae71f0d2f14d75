#include "cluster/state_folder.h"

#include "support/scratch_folder.h"
#include "unit/cluster/samples.h"

namespace covol::test {
namespace {

namespace fs = std::filesystem;

struct Fixture {
  ScratchFolder scratch;
  fs::path path = scratch.path() / "var" / "state";
  StateFolder folder = value_of(StateFolder::open(path));
  Registry registry = registry_of(2);
  NodeState state{{registry.cluster, registry.nodes[1].identity, "node1", {"public", "secret"}},
                  registry};
};

TEST_CASE_METHOD(Fixture, "a node finds its cluster again, in files that only it can read") {
  REQUIRE_OK(folder.enter_cluster(state));
  ++registry.version;
  REQUIRE_OK(folder.save_registry(registry));
  const NodeState loaded = value_of(folder.load("node1")).value();
  CHECK(loaded.registry == registry);
  CHECK(loaded.membership.authority.key == "secret");

  CHECK(fs::status(path).permissions() == fs::perms::owner_all);
  for (const fs::directory_entry& file : fs::directory_iterator(path)) {
    CHECK(file.status().permissions() == (fs::perms::owner_read | fs::perms::owner_write));
  }
}

TEST_CASE_METHOD(Fixture,
                 "a node that died while entering a cluster has none, and the same secret") {
  const Bytes secret = value_of(folder.join_secret());
  REQUIRE_OK(folder.save_registry(registry));
  CHECK_FALSE(value_of(folder.load("node1")));
  CHECK(value_of(folder.join_secret()) == secret);
}

TEST_CASE_METHOD(Fixture, "a state folder serves one daemon at a time") {
  CHECK(contains(outcome(StateFolder::open(path)), "another covold"));
}

TEST_CASE_METHOD(Fixture, "a cloned state folder is refused under another node's name") {
  REQUIRE_OK(folder.enter_cluster(state));
  CHECK(contains(outcome(folder.load("node2")), "belongs to node node1"));
}

TEST_CASE_METHOD(Fixture, "damaged state is refused, and never taken for having no cluster") {
  REQUIRE_OK(folder.enter_cluster(state));
  std::string remedy = "from another node";
  SECTION("a missing registry") { fs::remove(path / "registry"); }
  SECTION("a short registry") { fs::resize_file(path / "registry", 30); }
  SECTION("another cluster's registry") { REQUIRE_OK(folder.save_registry(registry_of(2))); }
  SECTION("an empty membership") {
    fs::resize_file(path / "membership", 0);
    remedy = "from a backup";
  }
  CHECK(contains(outcome(folder.load("node1")), remedy));
}

TEST_CASE_METHOD(Fixture, "exports are found again, and a damaged list is not taken for none") {
  CHECK(value_of(folder.load_exports()).empty());
  const std::vector<ExportRecord> exports{
      {"a", random_uuid(), InodeId{7}, "vm/\xff\n.img", true, ExportMemo{2}}, {"b"}};
  REQUIRE_OK(folder.save_exports(exports));
  CHECK(value_of(folder.load_exports()) == exports);
  fs::resize_file(path / "exports", 40);
  CHECK(contains(outcome(folder.load_exports()), "add them again"));
  REQUIRE_OK(folder.enter_cluster(state));
  CHECK(value_of(folder.load_exports()).empty());
}

}  // namespace
}  // namespace covol::test
