// A daemon is replaced or killed, and its successor goes on for its users.
#include "sim/scenario.h"
#include "sim/seeds.h"

namespace covol::test {
namespace {

using namespace std::chrono_literals;

ClusterShape lasting(std::size_t nodes = 3) {
  ClusterShape shape{.nodes = nodes, .lasting = true};
  shape.target.volatile_cache = true;
  return shape;
}

LockRequest whole_file(std::uint64_t owner) {
  return {{{LockFamily::kWholeFile, owner}, LockType::kExclusive, Range::all(), {}}};
}

LockOutcome try_to_lock(const OpenFile& file, std::uint64_t owner) {
  return value_of(file.cluster.run(file.client.lock(file.handle, whole_file(owner))));
}

// Every kind of change, none of which may fail or be made twice. `other` looks on.
void do_a_bit_of_everything(SimCluster& cluster, std::size_t node, std::size_t other) {
  Client& client = cluster.client(node);
  const OpenFile disk = create_file(cluster, node, "disk");
  REQUIRE(try_to_lock(disk, 1) == LockOutcome::kDone);
  disk.write(2 * kMiB, 3 * kBlockBytes, 'a');
  disk.write(2 * kMiB + 512, 512, 'b');
  disk.sync();
  disk.punch(2 * kMiB + kBlockBytes, kBlockBytes);
  disk.reserve(0, 2 * kBlockBytes);
  disk.write(kBlockBytes, 10, 'c');

  const OpenFile log = create_file(cluster, node, "log");
  for (const char letter : {'x', 'y'}) {
    const Bytes line(3, static_cast<std::byte>(letter));
    REQUIRE_OK(cluster.run(client.append(log.handle, line)));
  }
  const OpenFile seen = open_file(cluster, other, "log");
  REQUIRE(seen.read(0, 99) == "xxxyyy");
  seen.write(0, 1, 'z');
  log.resize(5);
  REQUIRE_OK(cluster.run(client.link(log.inode, kRootInode, "twin")));
  REQUIRE_OK(
      cluster.run(client.rename(kRootInode, "log", kRootInode, "disk", RenameMode::kExchange)));
  REQUIRE_OK(cluster.run(client.unlink(kRootInode, "twin")));
  REQUIRE(log.read(0, 99) == "zxxyy");
  log.close();
  seen.close();

  const OpenFile rival = open_file(cluster, other, "log");
  REQUIRE(rival.inode == disk.inode);
  REQUIRE(try_to_lock(rival, 2) == LockOutcome::kBusy);
  const std::string zeros(kBlockBytes, '\0');
  REQUIRE(rival.read(kBlockBytes - 1, 12) == '\0' + std::string(10, 'c') + '\0');
  REQUIRE((rival.read(2 * kMiB, 4 * kBlockBytes) == std::string(512, 'a') + std::string(512, 'b') +
                                                        std::string(kBlockBytes - 1024, 'a') +
                                                        zeros + std::string(kBlockBytes, 'a')));
  disk.close();
  rival.close();
}

enum class Seat : std::uint8_t { kMember, kOwner, kAlone, kFileRedirected, kBlockRedirected };

// Replaces the daemon at that one of the points at which it writes its journal or sends a command.
// False if there are not that many.
bool replace_at_point(std::size_t point, Seat seat, Parting parting) {
  SimCluster cluster(point + 1, lasting(seat == Seat::kAlone ? 1 : 2));
  cluster.boot();
  const std::size_t node = seat == Seat::kOwner ? member(cluster, 1) : member(cluster);
  if (seat == Seat::kFileRedirected) cluster.set_redirection(node, "a test asked for it");
  if (seat == Seat::kBlockRedirected) {
    cluster.initiator(node).set_cut(0, true);
    REQUIRE(comes_to(cluster, node, VolumeMode::kBlockRedirected, 10s));
    cluster.on_each_heir(
        [&cluster](std::size_t heir) { cluster.initiator(heir).set_cut(0, true); });
  }
  std::size_t passed = 0;
  const auto pass = [&] {
    if (passed++ == point) cluster.replace(node, parting, cluster.loop().between(0ms, 300ms));
  };
  cluster.log(node).around_each_change(pass);
  cluster.initiator(node).before_each_command([&](std::size_t, const ScsiCommand&) { pass(); });
  do_a_bit_of_everything(cluster, node, (node + 1) % cluster.size());
  const bool was_reached = std::exchange(passed, point + 1) > point;

  cluster.loop().run_for(3s);
  CHECK(count_events(cluster, EventKind::kEvicted) + count_events(cluster, EventKind::kLeft) == 0);
  CHECK(cluster.client(node).open_handles() == 0);
  // No predecessor's pool is left.
  CHECK(sound_audit(cluster).counters.pooled_blocks * kBlockBytes <= 24 * kMiB);
  cluster.kill_all();
  cluster.await_exits();
  return was_reached;
}

TEST_CASE("a daemon that is replaced or killed at any point loses nothing and gives no error") {
  const Seat seat = GENERATE(Seat::kMember, Seat::kOwner, Seat::kAlone, Seat::kFileRedirected,
                             Seat::kBlockRedirected);
  const Parting parting = GENERATE(Parting::kRestart, Parting::kKill);
  const std::size_t stride = kSanitized ? 3 * kStride : 1;
  std::size_t point = 0;
  for (bool reached = true; reached; point += stride) {
    CAPTURE(seat, parting, point);
    reached = replace_at_point(point, seat, parting);
  }
  CHECK(point > 40);
}

TEST_CASE("a successor frees its predecessor's pool") {
  SimCluster cluster(1, lasting());
  cluster.boot();
  const OpenFile file = create_file(cluster, member(cluster), "disk");
  file.write(2 * kMiB, 1, 'a');
  REQUIRE(sound_audit(cluster).counters.pooled_blocks > 0);
  cluster.replace(member(cluster), Parting::kKill, 0ms);
  CHECK(file.read(2 * kMiB, 9) == "a");
  CHECK(sound_audit(cluster).counters.pooled_blocks == 0);
}

TEST_CASE("a restart resets no LUN, and a kill does") {
  SimCluster cluster(1, lasting());
  cluster.boot();
  const OpenFile file = create_file(cluster, member(cluster), "disk");
  for (const Parting parting : {Parting::kRestart, Parting::kKill}) {
    file.write(0, 1, 'a');
    const std::uint64_t resets = cluster.target().counters().resets;
    cluster.replace(member(cluster), parting, 10ms);
    cluster.loop().run_for(1s);
    file.write(1, 1, 'b');
    CHECK((cluster.target().counters().resets > resets) == (parting == Parting::kKill));
  }
}

OpenFile file_with_a_synced_block(SimCluster& cluster, std::size_t node) {
  OpenFile file = create_file(cluster, node, "disk");
  file.write(0, kBlockBytes, 'a');
  file.sync();
  return file;
}

void delay_writes_of_letter(SimCluster& cluster, char letter, Duration delay) {
  cluster.target().delay_each_write([=](const SimWrite& write) {
    return write.data.front() == static_cast<std::byte>(letter) ? delay : Duration();
  });
}

TEST_CASE("a write that the killed daemon left in the network never lands over its successor's") {
  SimCluster cluster(GENERATE(from_range(seeds(1, 10))), lasting());
  cluster.boot();
  const std::size_t node = member(cluster);
  const OpenFile file = file_with_a_synced_block(cluster, node);
  const bool forwarded = GENERATE(false, true);
  if (forwarded) {
    cluster.initiator(node).set_cut(0, true);
    REQUIRE(comes_to(cluster, node, VolumeMode::kBlockRedirected, 10s));
  }
  delay_writes_of_letter(cluster, 'b', 1500ms);
  PendingWrite slow(file, 0, kBlockBytes, 'b');
  cluster.loop().run_for(20ms);
  cluster.target().delay_each_write({});
  cluster.replace(node, Parting::kKill, 0ms);
  REQUIRE_OK(slow.await());
  file.write(0, kBlockBytes, 'c');
  cluster.loop().run_for(3s);
  CHECK(file.read(0, 2) == "cc");
}

TEST_CASE("a successor that stops while such a write is in doubt does not just leave") {
  SimCluster cluster(GENERATE(from_range(seeds(1, 3))), lasting());
  cluster.boot();
  const std::size_t node = member(cluster);
  const OpenFile file = file_with_a_synced_block(cluster, node);
  delay_writes_of_letter(cluster, 'b', 3s);
  const PendingWrite slow(file, 0, kBlockBytes, 'b');
  cluster.loop().run_for(20ms);
  cluster.replace(node, Parting::kKill, 0ms);
  cluster.loop().run_for(100ms);
  cluster.stop(node);
  const OpenFile other = open_file(cluster, member(cluster, 1), "disk");
  other.write(0, kBlockBytes, 'c');
  cluster.loop().run_for(4s);
  CHECK(other.read(0, 2) == "cc");
  CHECK(count_events(cluster, EventKind::kLeft) == 0);
}

TEST_CASE("writes that the array loses while no daemon runs are reported") {
  std::size_t losses = 0;
  for (const std::uint64_t seed : seeds(1, 20)) {
    SimCluster cluster(seed, lasting());
    cluster.boot();
    const OpenFile file = create_file(cluster, member(cluster), "disk");
    file.write(0, 4 * kBlockBytes, 'a');
    file.sync();
    file.write(0, 4 * kBlockBytes, 'b');
    cluster.replace(member(cluster), Parting::kKill, 200ms);
    cluster.target().power_cut();
    cluster.target().power_on();
    if (file.try_sync().ok()) {
      REQUIRE((file.read(0, 4 * kBlockBytes) == std::string(4 * kBlockBytes, 'b')));
    } else {
      ++losses;
    }
  }
  CHECK(losses > 0);
}

TEST_CASE("the others wait longer for a restart than for a crash, but not for ever") {
  const auto [parting, downtime, goes_on] =
      GENERATE(table<Parting, Duration, bool>({{Parting::kRestart, 8s, true},
                                               {Parting::kRestart, 13s, false},
                                               {Parting::kKill, 8s, false}}));
  SimCluster cluster(1, lasting());
  cluster.boot();
  const std::size_t node = GENERATE(0U, 1U);
  const OpenFile written = create_file(cluster, node, "disk");
  written.write(0, 1, 'a');
  written.sync();
  const OpenFile locked = open_file(cluster, node, "disk", {});
  REQUIRE(try_to_lock(locked, 1) == LockOutcome::kDone);
  const OpenFile only_read = open_file(cluster, node, "disk", {});
  cluster.replace(node, parting, downtime);
  cluster.loop().run_for(100ms);
  CHECK(time_of(cluster, [&] { create_file(cluster, 2, "other"); }) < 14s);

  // What an eviction has ended stays so, whatever happens to the daemon.
  for (int round = 0; round < 2; ++round) {
    CHECK(written.try_write(1, 1, 'b').ok() == goes_on);
    CHECK(cluster.run(locked.client.sync(locked.handle, SyncScope::kData)).ok() == goes_on);
    CHECK(only_read.read(0, 1) == "a");
    cluster.replace(node, Parting::kKill, 0ms);
  }
}

TEST_CASE("the successor on a node without a path does not wait for its portals") {
  SimCluster cluster(GENERATE(from_range(seeds(1, 3))), lasting());
  cluster.boot();
  const std::size_t node = member(cluster);
  const OpenFile file = create_file(cluster, node, "disk");
  bool replaced = false;
  cluster.initiator(node).set_silent(0, true);
  cluster.on_each_heir([&](std::size_t heir) {
    cluster.initiator(heir).set_silent(0, true);
    replaced = true;
  });
  file.write(0, 1, 'a');
  cluster.replace(node, GENERATE(Parting::kRestart, Parting::kKill), 0ms);
  for (int step = 0; step < 5000 && !replaced; ++step) cluster.loop().run_for(1ms);
  REQUIRE(replaced);
  CHECK(time_of(cluster, [&] { file.write(1, 1, 'b'); }) < 2s);
  CHECK(file.read(0, 2) == "ab");
  CHECK(count_events(cluster, EventKind::kRestarted) == 1);
}

TEST_CASE("a long journal is shortened, and still tells all") {
  SimCluster cluster(1, lasting());
  cluster.boot();
  const std::size_t node = member(cluster);
  const OpenFile file = create_file(cluster, node, "disk");
  REQUIRE(try_to_lock(file, 1) == LockOutcome::kDone);
  std::uint64_t offset = 0;
  for (std::size_t longest = 0; cluster.log(node).contents().size() >= longest;) {
    longest = cluster.log(node).contents().size();
    REQUIRE(longest < 4 * kMiB);
    file.write(0, 256 * kKiB, 'a');
    file.write(offset += 2 * kBlockBytes, 1, 'b');
    cluster.loop().run_for(5ms);
  }
  cluster.replace(node, Parting::kKill, 0ms);
  const OpenFile seen = open_file(cluster, member(cluster, 1), "disk");
  CHECK(seen.read(offset, 9) == "b");
  CHECK(try_to_lock(seen, 2) == LockOutcome::kBusy);
}

}  // namespace
}  // namespace covol::test
