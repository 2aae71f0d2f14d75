// Many operations at once, on the same files and names, from all nodes.
#include <algorithm>
#include <set>

#include "sim/seeds.h"
#include "support/catch.h"
#include "support/cluster/audit.h"
#include "support/cluster/sim_cluster.h"

namespace covol::test {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kTasksPerNode = 3;
constexpr int kRounds = 25;

// Tasks cannot use Catch2's assertions, which throw.
class Race {
 public:
  explicit Race(std::uint64_t seed)
      : cluster(seed, ClusterShape::random(seed)), gate_(cluster.loop()) {
    cluster.boot();
    file =
        value_of(cluster.run(cluster.client(0).create(kRootInode, "file", {kTypeRegular}))).inode;
  }

  [[nodiscard]] std::size_t tasks() const { return cluster.size() * kTasksPerNode; }
  Client& client_of(std::size_t task) { return cluster.client(task % cluster.size()); }
  HandleId open(std::size_t task) {
    return value_of(cluster.run(client_of(task).open(file, {.writable = true}))).handle;
  }
  void check(bool holds, const char* promise) {
    if (!holds && broken_.empty()) broken_ = promise;
  }
  void spawn(Task<> task) { tasks_.push_back(std::move(task)); }

  // Runs the tasks to their end, while streams keep breaking.
  void run() {
    SimLoop& loop = cluster.loop();
    for (Task<>& task : tasks_) gate_.spawn(std::move(task));
    const TimePoint deadline = loop.now() + 10min;
    while (!loop.run_until([&] { return gate_.running() == 0; }, loop.between(1ms, 150ms))) {
      INVARIANT(loop.now() < deadline);
      cluster.network().break_streams(node_id(loop.below(cluster.size())));
    }
    REQUIRE(broken_ == "");
    REQUIRE(audit(cluster.target(), SimCluster::kVolume).problems == "");
  }

  SimCluster cluster;
  InodeId file{};

 private:
  Gate gate_;
  std::vector<Task<>> tasks_;
  std::string broken_;
};

// Each task owns stripes of the file, which share sectors and blocks with other tasks' stripes, and
// fills them with a rising number.
struct Stripes {
  struct Versions {
    std::uint8_t started = 0;
    std::uint8_t finished = 0;
  };
  std::uint64_t stripe_bytes;
  std::vector<Versions> versions;
};

Task<> write_and_read_stripes(Race& race, Stripes& stripes, std::size_t task, HandleId handle) {
  SimLoop& loop = race.cluster.loop();
  Client& client = race.client_of(task);
  for (int round = 0; round < kRounds; ++round) {
    const std::size_t own =
        task + race.tasks() * loop.below(stripes.versions.size() / race.tasks());
    const std::uint8_t version = ++stripes.versions[own].started;
    Bytes data(stripes.stripe_bytes, std::byte{version});
    const Status written = co_await client.write(handle, own * stripes.stripe_bytes, data);
    race.check(written.ok(), "a write succeeds");
    stripes.versions[own].finished = version;

    const std::size_t other = loop.below(stripes.versions.size());
    const std::uint64_t end = (other + 1) * stripes.stripe_bytes;
    const std::uint8_t oldest = stripes.versions[other].finished;
    const Result<Attributes> seen = co_await client.attributes(race.file);
    race.check(seen.ok() && (oldest == 0 || seen->size_bytes >= end), "the size covers each write");
    const Result<std::size_t> count = co_await client.read(handle, end - data.size(), data);
    race.check(count.ok() && (oldest == 0 || *count == data.size()), "a read is not short");
    const auto is_current = [&](std::byte it) {
      return it >= std::byte{oldest} && it <= std::byte{stripes.versions[other].started};
    };
    race.check(count.ok() && std::ranges::all_of(ByteView(data).first(*count), is_current),
               "a read sees every write that has ended");
  }
}

Task<> append_records(Race& race, std::size_t task, HandleId handle, std::size_t record_bytes) {
  const Bytes record(record_bytes, static_cast<std::byte>(task + 1));
  for (int round = 0; round < kRounds; ++round) {
    const Status appended = co_await race.client_of(task).append(handle, record);
    race.check(appended.ok(), "an append succeeds");
  }
}

// A name as a lock: whoever creates it is alone until it renames and removes it.
Task<> contend_for_name(Race& race, std::size_t task, int& inside, int& entries) {
  Client& client = race.client_of(task);
  const std::string lock = "lock";
  const std::string own = "task" + std::to_string(task);
  const NewInode directory{kTypeDirectory};
  for (int round = 0; round < kRounds; ++round) {
    const Result<Attributes> made = co_await client.create(kRootInode, lock, directory);
    race.check(made.ok() || made.is(Errc::kExists), "creating succeeds, or finds the name taken");
    if (!made.ok()) continue;
    race.check(++inside == 1, "only one creator wins");
    ++entries;
    Client& witness = race.client_of(race.cluster.loop().below(race.tasks()));
    Result<Attributes> seen = co_await witness.lookup(kRootInode, lock);
    race.check(seen.ok() && seen->inode == made->inode, "another node sees the new name");
    --inside;
    Status status =
        co_await client.rename(kRootInode, lock, kRootInode, own, RenameMode::kNoReplace);
    if (status.ok()) status = co_await client.remove_directory(kRootInode, own);
    race.check(status.ok(), "a change that is sent again takes effect once");
    seen = co_await witness.lookup(kRootInode, own);
    race.check(seen.is(Errc::kNotFound), "another node sees the name gone");
  }
}

// Every byte is its offset's own mark or zero, whatever the order of writes and truncations.
Task<> write_and_truncate(Race& race, std::size_t task, HandleId handle) {
  SimLoop& loop = race.cluster.loop();
  Client& client = race.client_of(task);
  const auto mark = [](std::uint64_t offset) { return static_cast<std::byte>(1 + offset % 211); };
  for (int round = 0; round < kRounds; ++round) {
    const std::uint64_t offset = loop.below(40 * kKiB);
    Bytes data(1 + loop.below(10 * kKiB));
    if (loop.one_in(4)) {
      const AttributeChange resize{.size_bytes = offset};
      const Result<Attributes> resized = co_await client.change_attributes(race.file, resize);
      race.check(resized.ok(), "a truncation succeeds");
    } else if (loop.one_in(2)) {
      for (std::size_t at = 0; at < data.size(); ++at) data[at] = mark(offset + at);
      const Status written = co_await client.write(handle, offset, data);
      race.check(written.ok(), "a write succeeds");
    } else {
      const Result<std::size_t> count = co_await client.read(handle, offset, data);
      race.check(count.ok(), "a read succeeds");
      for (std::size_t at = 0; count.ok() && at < *count; ++at) {
        race.check(data[at] == std::byte{0} || data[at] == mark(offset + at), "no stray bytes");
      }
    }
  }
}

void race_on_stripes(Race& race) {
  const std::array<std::uint64_t, 4> sizes = {100, 512, 3000, 9000};
  Stripes stripes{sizes[race.cluster.loop().below(sizes.size())],
                  std::vector<Stripes::Versions>(4 * race.tasks())};
  for (std::size_t task = 0; task < race.tasks(); ++task) {
    race.spawn(write_and_read_stripes(race, stripes, task, race.open(task)));
  }
  race.run();
}

void race_to_append(Race& race) {
  const std::size_t record_bytes = 1 + race.cluster.loop().below(1500);
  for (std::size_t task = 0; task < race.tasks(); ++task) {
    race.spawn(append_records(race, task, race.open(task), record_bytes));
  }
  race.run();
  Bytes all(race.tasks() * kRounds * record_bytes + 1);
  REQUIRE(value_of(race.cluster.run(race.client_of(0).read(race.open(0), 0, all))) ==
          all.size() - 1);
  std::multiset<std::byte> writers;
  for (std::size_t at = 0; at + 1 < all.size(); at += record_bytes) {
    REQUIRE(std::ranges::count(ByteView(all).subspan(at, record_bytes), all[at]) ==
            std::ssize(ByteView(all).first(record_bytes)));
    writers.insert(all[at]);
  }
  for (std::size_t task = 0; task < race.tasks(); ++task) {
    REQUIRE(writers.count(static_cast<std::byte>(task + 1)) == kRounds);
  }
}

void race_for_a_name(Race& race) {
  int inside = 0;
  int entries = 0;
  for (std::size_t task = 0; task < race.tasks(); ++task) {
    race.spawn(contend_for_name(race, task, inside, entries));
  }
  race.run();
  REQUIRE(entries > 1);
  REQUIRE(value_of(race.cluster.run(race.client_of(0).list(kRootInode, 0))).size() == 3);
}

void race_with_truncation(Race& race) {
  for (std::size_t task = 0; task < race.tasks(); ++task) {
    race.spawn(write_and_truncate(race, task, race.open(task)));
  }
  race.run();
}

void on_seeds(std::uint64_t first, std::uint64_t count, void (*scenario)(Race&)) {
  for (const std::uint64_t seed : seeds(first, count)) {
    CAPTURE(seed);
    Race race(seed);
    scenario(race);
  }
}

}  // namespace

TEST_CASE("nodes that share sectors of a file lose none of each other's writes") {
  on_seeds(1, 10, race_on_stripes);
}

TEST_CASE("appends from all nodes land whole, once each") { on_seeds(1, 6, race_to_append); }

TEST_CASE("of those who create one name, one wins") { on_seeds(1, 10, race_for_a_name); }

TEST_CASE("truncating under writers exposes no stray bytes") {
  on_seeds(1, 10, race_with_truncation);
}

TEST_CASE("races end well on many seeds", "[.long]") {
  for (const auto scenario :
       {race_on_stripes, race_to_append, race_for_a_name, race_with_truncation}) {
    on_seeds(1000, 250, scenario);
  }
}

}  // namespace covol::test
