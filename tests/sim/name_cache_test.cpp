// What nodes remember of names and attributes is never older than what anybody has seen.
#include <fmt/format.h>

#include "sim/scenario.h"

namespace covol::test {
namespace {

using namespace std::chrono_literals;

template <typename T>
Task<Status> outcome_of(Task<Result<T>> call) {
  const Result<T> result = co_await call;
  co_return status_of(result);
}

// One node changes things, and another looks on.
struct Changer {
  Changer() : cluster(1) {
    cluster.boot();
    node = member(cluster, 0);
    file = make("old");
    bystander = make("bystander");
  }
  Client& client() { return cluster.client(node); }
  InodeId make(const std::string& name) {
    return value_of(cluster.run(client().create(kRootInode, name, {kTypeRegular | 0644}))).inode;
  }

  // Asks the onlooker and then the changer, while the answer to `change` has yet to be read.
  template <typename Question>
  void require_agreement(Task<Status> change, Question question) {
    const std::string before = cluster.run(question(client()));
    Pending changing(cluster, std::move(change));
    cluster.set_frozen(node, true);
    cluster.loop().run_for(100ms);
    const std::string seen = cluster.run(question(cluster.client(member(cluster, 1))));
    Pending asking(cluster, question(client()));
    const bool was_answered = changing.has_ended();
    cluster.set_frozen(node, false);
    REQUIRE_FALSE(was_answered);
    REQUIRE(seen != before);
    REQUIRE(asking.await() == seen);
    REQUIRE_OK(changing.await());
  }

  SimCluster cluster;
  std::size_t node = 0;
  InodeId file{};
  InodeId bystander{};
};

Task<std::string> describe(Task<Result<Attributes>> call) {
  const Result<Attributes> found = co_await call;
  if (!found.ok()) co_return found.error().message;
  co_return fmt::format("{} {:o} {}", raw(found->inode), found->mode, found->links);
}

auto about_name(const char* text) {
  return [text](Client& client) { return describe(client.lookup(kRootInode, text)); };
}

auto about_inode(InodeId inode) {
  return [inode](Client& client) { return describe(client.attributes(inode)); };
}

Task<std::string> count_xattrs(Task<Result<std::vector<Xattr>>> call) {
  const Result<std::vector<Xattr>> found = co_await call;
  co_return found.ok() ? std::to_string(found->size()) : found.error().message;
}

}  // namespace

TEST_CASE("a node sees its own change as soon as another node can") {
  Changer it;
  Client& client = it.client();
  const auto rename_to = [&](const char* target) {
    return client.rename(kRootInode, "old", kRootInode, target, RenameMode::kReplace);
  };
  const auto link = [&] { return outcome_of(client.link(it.file, kRootInode, "new")); };

  SECTION("a name that is renamed") { it.require_agreement(rename_to("new"), about_name("old")); }
  SECTION("the name that it gets") { it.require_agreement(rename_to("new"), about_name("new")); }
  SECTION("a new name") {
    it.require_agreement(outcome_of(client.create(kRootInode, "new", {kTypeRegular})),
                         about_name("new"));
  }
  SECTION("the parent of a new directory") {
    it.require_agreement(outcome_of(client.create(kRootInode, "new", {kTypeDirectory})),
                         about_inode(kRootInode));
  }
  SECTION("a clone") {
    it.require_agreement(client.clone(it.file, kRootInode, "new", {}), about_name("new"));
  }
  SECTION("a snapshot") {
    it.require_agreement(client.create_snapshot("new", {}, {}), [](Client& asked) {
      return describe(asked.lookup(kSnapshotsInode, "new"));
    });
  }
  SECTION("a link") { it.require_agreement(link(), about_name("new")); }
  SECTION("the file that gains it") { it.require_agreement(link(), about_inode(it.file)); }
  SECTION("a name that is removed") {
    it.require_agreement(client.unlink(kRootInode, "old"), about_name("old"));
  }
  SECTION("the file that loses it") {
    REQUIRE_OK(it.cluster.run(link()));
    if (GENERATE(false, true)) {  // So that the changer does not know where the name leads.
      REQUIRE_OK(
          it.cluster.run(it.cluster.client(member(it.cluster, 1)).unlink(kRootInode, "bystander")));
    }
    it.require_agreement(client.unlink(kRootInode, "old"), about_inode(it.file));
  }
  SECTION("permissions") {
    it.require_agreement(outcome_of(client.change_attributes(it.file, {.permissions = 0600})),
                         about_inode(it.file));
  }
  SECTION("extended attributes") {
    it.require_agreement(client.change_xattr(it.file, {"user.a", Bytes(1)}),
                         [&](Client& asked) { return count_xattrs(asked.xattrs(it.file)); });
  }
}

TEST_CASE("a node that has missed one name in a small directory misses others by itself") {
  Changer it;
  Client& other = it.cluster.client(member(it.cluster, 1));
  const auto find = [&](const std::string& name) {
    return it.cluster.run(it.client().lookup(kRootInode, name));
  };
  const auto misses_at_once = [&](const std::string& name) {
    Pending asking(it.cluster, it.client().lookup(kRootInode, name));
    return asking.has_ended() && asking.await().is(Errc::kNotFound);
  };
  REQUIRE_FALSE(misses_at_once("absent"));
  REQUIRE(misses_at_once("new"));
  CHECK(find(std::string(kMaxNameBytes + 1, 'x')).is(Errc::kNameTooLong));
  CHECK(value_of(find(std::string(kSnapshotsName))).inode == kSnapshotsInode);

  SECTION("while it fills the directory") {
    for (int number = 0; number < 100; ++number) it.make(std::to_string(number));
    CHECK(misses_at_once("new"));
    CHECK(find("99").ok());
  }
  SECTION("until another node makes one") {
    REQUIRE_OK(it.cluster.run(other.create(kRootInode, "new", {kTypeRegular})));
    CHECK(find("new").ok());
  }
  SECTION("but not a clone that it makes") {
    REQUIRE_OK(it.cluster.run(it.client().clone(it.file, kRootInode, "new", {})));
    CHECK(find("new").ok());
  }
  SECTION("but not what it restores") {
    REQUIRE_OK(it.cluster.run(it.client().create_snapshot("before", {}, {})));
    REQUIRE_OK(it.cluster.run(other.unlink(kRootInode, "old")));
    REQUIRE_FALSE(misses_at_once("absent"));
    REQUIRE(misses_at_once("old"));
    REQUIRE_OK(it.cluster.run(it.client().restore_snapshot("before", {}, {})));
    CHECK(find("old").ok());
  }
  SECTION("but not in a large directory") {
    for (int number = 0; number < 100; ++number) {
      REQUIRE_OK(it.cluster.run(other.create(kRootInode, std::to_string(number), {kTypeRegular})));
    }
    REQUIRE_FALSE(misses_at_once("absent"));
    CHECK_FALSE(misses_at_once("new"));
    CHECK(find("99").ok());
  }
}

TEST_CASE("a change without an answer leaves the rest of the cache in use") {
  Changer it;
  Pending removing(it.cluster, it.client().unlink(kRootInode, "old"));
  Pending asking(it.cluster, it.client().lookup(kRootInode, "bystander"));
  REQUIRE(asking.has_ended());
  REQUIRE(value_of(asking.await()).inode == it.bystander);
}

}  // namespace covol::test
