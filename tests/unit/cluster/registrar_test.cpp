#include "cluster/registrar.h"

#include <algorithm>
#include <deque>
#include <map>

#include "support/loop/sim_loop.h"
#include "support/scratch_folder.h"
#include "unit/cluster/samples.h"

namespace covol::test {
namespace {

using namespace std::chrono_literals;

const Error kLost{Errc::kUnreachable, "lost"};

// Three registrars, joined by a simulated network and home volume that delay and lose messages.
class Registrars final : Network, HomeRecord {
 public:
  static constexpr std::uint16_t kCount = 3;

  explicit Registrars(std::uint64_t seed) : loop(seed) {
    const Registry initial = registry_of(kCount);
    for (std::uint16_t id = 0; id < kCount; ++id) {
      folders_.push_back(value_of(StateFolder::open(scratch_.path() / std::to_string(id))));
      nodes.push_back(std::make_unique<Registrar>(
          loop, NodeId{id}, initial, folders_.back(), static_cast<Network&>(*this),
          static_cast<HomeRecord&>(*this), [this](const Registry& next) { observe(next); }));
    }
    for (const auto& node : nodes) node->start();
  }
  ~Registrars() override {
    for (const auto& node : nodes) loop.run(node->stop());
  }

  [[nodiscard]] bool agree() const {
    return std::ranges::all_of(
        nodes, [&](const auto& node) { return node->current() == nodes[0]->current(); });
  }

  SimLoop loop;
  std::vector<std::unique_ptr<Registrar>> nodes;
  std::map<Uuid, StoredRecord> records;
  bool lossy = false;
  bool nodes_cut = false;
  bool home_down = false;
  bool forked = false;  // Two different registries have had one version.

 private:
  void observe(const Registry& registry) {
    forked = forked || history_.emplace(registry.version, registry).first->second != registry;
  }

  // One way of a request's journey. False if it is lost.
  Task<bool> travel(bool cut) {
    co_await sleep(loop, loop.between(1ms, 10ms));
    co_return !cut && !(lossy && loop.one_in(6));
  }

  Task<Result<std::optional<Registry>>> exchange(NodeId node, Registry ours, Duration) override {
    const bool arrived = co_await travel(nodes_cut);
    if (!arrived) co_return kLost;
    co_await nodes[raw(node)]->adopt(std::move(ours));
    const std::optional<Registry> theirs = nodes[raw(node)]->current();
    const bool returned = co_await travel(nodes_cut);
    if (!returned) co_return kLost;
    co_return theirs;
  }

  Task<Status> commit(NodeId founder, Registry next, Duration) override {
    const bool arrived = co_await travel(nodes_cut);
    if (!arrived) co_return kLost;
    const Status committed = co_await nodes[raw(founder)]->commit_as_keeper(std::move(next));
    const bool returned = co_await travel(nodes_cut);
    co_return returned ? committed : kLost;
  }

  Task<Result<StoredRecord>> read(Uuid volume, Duration) override {
    const StoredRecord found = records[volume];
    const bool returned = co_await travel(home_down);
    if (!returned) co_return kLost;
    co_return found;
  }

  Task<Status> write(Uuid volume, std::uint64_t expected_version, Bytes value, Duration) override {
    const bool arrived = co_await travel(home_down);
    if (!arrived) co_return kLost;
    StoredRecord& record = records[volume];
    if (record.version != expected_version) co_return Error{Errc::kConflict, "changed"};
    record = {expected_version + 1, std::move(value)};
    const bool returned = co_await travel(home_down);
    co_return returned ? Status{} : kLost;
  }

  // A registrar uses none of these.
  Status open(const Credentials&, const std::vector<std::string>&, PeerHandler&) override {
    return kLost;
  }
  Task<bool> is_running(NodeEntry, Credentials, Duration) override { co_return false; }
  void set_nodes(const std::vector<NodeEntry>&) override {}
  void set_refusals(const Refusals&) override {}
  std::unique_ptr<Channel> dial(EventLoop&, NodeId, const Uuid&, Lane) override { return nullptr; }
  Task<Result<Candidacy>> nominate(NodeId, Uuid, Duration) override { co_return kLost; }
  Task<Result<NodeReport>> report(NodeId, ReportScope, Duration) override { co_return kLost; }
  Task<Result<std::vector<ClusterEvent>>> events(NodeId, EventMarks, Duration) override {
    co_return kLost;
  }
  Task<Result<Acceptance>> join(Token, Petition, Duration) override { co_return kLost; }

  ScratchFolder scratch_;
  std::deque<StateFolder> folders_;
  std::map<std::uint64_t, Registry> history_;
};

// Claims and completes in one change.
Registrar::Edit add_volume(const std::string& name) {
  const VolumeEntry claim{random_uuid(), name, "naa." + name, kFounder, {}};
  return [claim](Registry& registry) {
    Status claimed = claim_volume(registry, claim);
    complete_volume(registry, claim.id);
    return claimed;
  };
}

Task<> add_volumes(Registrar& registrar, std::vector<std::string> names,
                   std::map<std::string, int>& successes) {
  for (const std::string& name : names) {
    Registrar::Edit edit = add_volume(name);
    const Status added = co_await registrar.change(std::move(edit));
    if (added.ok()) ++successes[name];
  }
}

TEST_CASE("changes that race with the move to the home volume are each made exactly once") {
  const std::uint64_t seed = GENERATE(range(1, 21));
  CAPTURE(seed);
  Registrars cluster(seed);
  cluster.lossy = true;
  std::map<std::string, int> successes;
  Gate writers(cluster.loop);
  for (std::size_t id = 0; id < cluster.nodes.size(); ++id) {
    const std::size_t node = (id + seed) % cluster.nodes.size();
    std::vector<std::string> names = {fmt::format("own{}", id), "contested"};
    if (seed % 2 == 0) std::ranges::reverse(names);
    writers.spawn(add_volumes(*cluster.nodes[node], names, successes));
  }
  cluster.loop.run(writers.drain());

  REQUIRE(cluster.loop.run_until([&] { return cluster.agree(); }));
  CHECK_FALSE(cluster.forked);
  CHECK(successes ==
        std::map<std::string, int>{{"contested", 1}, {"own0", 1}, {"own1", 1}, {"own2", 1}});
  CHECK(cluster.nodes[0]->current().volumes.size() == 4);
  CHECK(cluster.records.begin()->second.version == 3);
}

// Each change is counted, and passes the role of arbiter on: to a volume, or to a node.
Task<> count_and_move(Registrars& cluster, std::size_t node, std::vector<std::string>& confirmed) {
  for (int step = 0; step < 6; ++step) {
    const std::string key = fmt::format("{}.{}", node, step);
    const std::uint64_t choice = cluster.loop.random() % (2 + Registrars::kCount);
    Registrar::Edit edit = [&](Registry& next) {
      if (std::ranges::count(next.settings, key, &Setting::key) != 0) return Status{};
      next.settings.push_back({key, ""});
      next.home = choice < 2 ? std::optional(Uuid::from_words(1, choice)) : std::nullopt;
      if (choice >= 2) next.keeper = static_cast<NodeId>(choice - 2);
      return Status{};
    };
    const Status changed = co_await cluster.nodes[node]->change(std::move(edit));
    if (changed.ok()) confirmed.push_back(key);
  }
}

TEST_CASE("no change is lost while the registry moves between volumes and nodes") {
  const std::uint64_t seed = GENERATE(range(1, 11));
  CAPTURE(seed);
  Registrars cluster(seed);
  cluster.lossy = true;
  std::vector<std::string> confirmed;
  Gate writers(cluster.loop);
  for (std::size_t node = 0; node < cluster.nodes.size(); ++node) {
    writers.spawn(count_and_move(cluster, node, confirmed));
  }
  cluster.loop.run(writers.drain());
  REQUIRE(cluster.loop.run_until([&] { return cluster.agree(); }));
  CHECK_FALSE(cluster.forked);
  CHECK(confirmed.size() == 18);
  CHECK(cluster.nodes[0]->current().settings.size() == 18);
}

TEST_CASE("a node that was removed can change nothing, even from its old copy") {
  Registrars cluster(1);
  REQUIRE_OK(cluster.loop.run(cluster.nodes[0]->change(add_volume("A"))));
  cluster.nodes_cut = true;
  const Registrar::Edit remove = [](Registry& next) {
    return drop_node(next, NodeId{2}, kFounder);
  };
  REQUIRE_OK(cluster.loop.run(cluster.nodes[0]->change(remove)));
  CHECK(contains(outcome(cluster.loop.run(cluster.nodes[2]->change(add_volume("B")))), "removed"));
  CHECK_FALSE(cluster.forked);
}

TEST_CASE("the founder refuses to commit once there is a home volume") {
  Registrars cluster(1);
  REQUIRE_OK(cluster.loop.run(cluster.nodes[1]->change(add_volume("A"))));
  Registry next = cluster.nodes[0]->current();
  ++next.version;
  CHECK(cluster.loop.run(cluster.nodes[0]->commit_as_keeper(next)).is(Errc::kConflict));
}

TEST_CASE("a change whose arbiter is down fails, names it and changes nothing") {
  Registrars cluster(1);
  std::string arbiter = "founding node node0";
  SECTION("before the first volume") { cluster.nodes_cut = true; }
  SECTION("after it") {
    REQUIRE_OK(cluster.loop.run(cluster.nodes[0]->change(add_volume("A"))));
    cluster.home_down = true;
    arbiter = "home volume A";
  }
  const Registry before = cluster.nodes[1]->current();
  const Status changed = cluster.loop.run(cluster.nodes[1]->change(add_volume("B")));
  CHECK(changed.is(Errc::kUnreachable));
  CHECK(contains(outcome(changed), arbiter));
  CHECK(cluster.nodes[1]->current() == before);
}

TEST_CASE("with a home volume, a change needs no other node, and they all come to learn it") {
  Registrars cluster(1);
  REQUIRE_OK(cluster.loop.run(cluster.nodes[0]->change(add_volume("A"))));
  cluster.nodes_cut = true;
  REQUIRE_OK(cluster.loop.run(cluster.nodes[2]->change(add_volume("B"))));
  REQUIRE(cluster.loop.run_until([&] { return cluster.agree(); }));
  REQUIRE_OK(cluster.nodes[0]->current().volume_named("B"));
}

TEST_CASE("a node takes no registry that leaves it out") {
  Registrars cluster(1);
  Registrar& founder = *cluster.nodes[0];
  const Registry before = founder.current();
  Registry next = before;
  ++next.version;
  SECTION("no nodes") { next.nodes.clear(); }
  SECTION("another in its place") { next.nodes[0].identity = random_uuid(); }
  CHECK(cluster.loop.run(founder.commit_as_keeper(next)).is(Errc::kProtocol));
  cluster.loop.run(founder.adopt(next));
  CHECK(founder.current() == before);
}

}  // namespace
}  // namespace covol::test
