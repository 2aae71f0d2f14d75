// The client's dealings with a front end's cache, whose invalidations can be slow or stuck.
#include "sim/scenario.h"

namespace covol::test {
namespace {

using namespace std::chrono_literals;

class HeldInvalidator final : public CacheInvalidator {
 public:
  explicit HeldInvalidator(Loop& loop) : let_go(loop) {}
  Task<> invalidate(InodeId /*inode*/, Range blocks) override {
    co_await let_go.wait();
    invalidated.add(blocks);
  }
  Task<> extend(InodeId /*inode*/, std::uint64_t size_bytes, std::byte /*last_byte*/) override {
    told_size_bytes = size_bytes;
    co_return;
  }

  std::uint64_t told_size_bytes = 0;
  Event let_go;
  RangeSet invalidated;
};

Task<> write_first_byte(const OpenFile& file, bool& done) {
  const Bytes data(1, std::byte{'n'});
  const Status written = co_await file.client.write(file.handle, 0, data);
  done = written.ok();
}

Task<> read_first_byte(const OpenFile& file, std::byte& found) {
  [[maybe_unused]] const Result<std::size_t> count =
      co_await file.client.read(file.handle, 0, std::span(&found, 1));
}

Task<> ask_attributes(const OpenFile& file, bool& done) {
  const Result<Attributes> found = co_await file.client.attributes(file.inode);
  done = found.ok();
}

}  // namespace

TEST_CASE("a write elsewhere waits for the cache to be emptied, unless that would deadlock") {
  SimCluster cluster(1);
  cluster.boot();
  SimLoop& loop = cluster.loop();
  HeldInvalidator cache(loop);
  loop.run(cluster.client(2).set_invalidator(&cache));
  const OpenFile writer = create_file(cluster, 1, "shared");
  writer.write(0, 1, 'o');
  const OpenFile reader = open_file(cluster, 2, "shared", {.cached = true});
  REQUIRE(reader.read(0, 1) == "o");

  Gate gate(loop);
  bool written = false;
  gate.spawn(write_first_byte(writer, written));
  loop.run_for(1s);
  CHECK_FALSE(written);

  // The kernel would now have a page locked, which the invalidation is waiting for.
  std::byte found{};
  gate.spawn(read_first_byte(reader, found));
  loop.run_for(1s);
  CHECK(written);
  CHECK(found == std::byte{'n'});

  // A cached read asks for the attributes first, and so waits.
  bool answered = false;
  gate.spawn(ask_attributes(reader, answered));
  loop.run_for(1s);
  CHECK_FALSE(answered);
  cache.let_go.set();
  loop.run(gate.drain());
  CHECK(answered);
  CHECK(cache.invalidated.covers({0, 1}));
  loop.run(cluster.client(2).set_invalidator(nullptr));
}

TEST_CASE("a write's checks wait for no invalidation, which may be waiting for the write's page") {
  SimCluster cluster(1);
  cluster.boot();
  HeldInvalidator cache(cluster.loop());
  cluster.run(cluster.client(2).set_invalidator(&cache));
  const OpenFile other = create_file(cluster, 1, "program");
  const OpenFile file = open_file(cluster, 2, "program", {.writable = true, .cached = true});
  file.write(0, 1, 'a');
  CHECK_FALSE(file.client.may_be_privileged(file.inode));
  Pending chmod(cluster, other.client.change_attributes(file.inode, {.permissions = 04777}));
  cluster.loop().run_for(1s);
  Pending dropping(cluster, file.client.drop_privileges(file.handle, true));
  cluster.loop().run_for(1s);
  CHECK(dropping.has_ended());
  cache.let_go.set();
  CHECK(chmod.await().ok());
  CHECK(file.client.may_be_privileged(file.inode));
  CHECK(cluster.run(file.client.drop_privileges(file.handle, true)).ok());
  CHECK(other.attributes().mode == (kTypeRegular | 0777));
  cluster.run(cluster.client(2).set_invalidator(nullptr));
}

TEST_CASE("a front end that follows a file's size hears of growth before the write returns") {
  SimCluster cluster(1);
  cluster.boot();
  HeldInvalidator cache(cluster.loop());
  cluster.run(cluster.client(2).set_invalidator(&cache));
  const OpenFile writer = create_file(cluster, 1, "growing");
  writer.write(0, 10, 'a');
  const OpenFile follower = open_file(cluster, 2, "growing", {.follows_size = true});
  CHECK(cache.told_size_bytes == 10);
  writer.write(10, 10, 'b');
  CHECK(cache.told_size_bytes == 20);

  cluster.stop(0);
  cluster.start_all();
  const OpenFile newcomer = open_file(cluster, 0, "growing");
  newcomer.resize(5);
  newcomer.resize(15);
  CHECK(cache.told_size_bytes == 15);

  follower.close();
  cluster.loop().run_for(1s);
  newcomer.write(15, 1, 'c');
  const std::uint64_t frames = cluster.network().frames();
  newcomer.write(16, 1, 'd');
  CHECK(cluster.network().frames() == frames);
  cluster.run(cluster.client(2).set_invalidator(nullptr));
}

TEST_CASE("names and attributes that nobody changes are answered without a message") {
  SimCluster cluster(1);
  cluster.boot();
  create_file(cluster, 1, "steady").close();
  const auto frames_to_look = [&] {
    cluster.loop().run_for(1s);
    const std::uint64_t before = cluster.network().frames();
    REQUIRE_OK(cluster.run(cluster.client(2).lookup(kRootInode, "steady")));
    REQUIRE(cluster.run(cluster.client(2).lookup(kRootInode, "absent")).is(Errc::kNotFound));
    return cluster.network().frames() - before;
  };
  REQUIRE(frames_to_look() > 0);
  frames_to_look();  // The creator has given up its write grant by now.
  REQUIRE(frames_to_look() == 0);
}

}  // namespace covol::test
