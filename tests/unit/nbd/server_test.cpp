// The server on a real socket, with clients that misbehave. Real clients, and TLS, are in the
// integration tests.
#include "frontend/nbd/server.h"

#include <csignal>
#include <fstream>

#include "frontend/nbd/connection_table.h"
#include "frontend/nbd/transmission.h"
#include "support/scratch_folder.h"
#include "unit/nbd/peer.h"

namespace covol::test {
namespace {

using namespace std::chrono_literals;
using nbd::pack;

enum Option : u32 { kByName = 1, kAbort, kList, kTls = 5, kInfo, kGo, kChunks, kQuery, kSelect };
enum Verb : u16 { kRead, kWrite, kDisconnect, kFlush, kTrim, kCache, kZero, kStatus };
constexpr u32 kAck = 1;
constexpr u32 kError = 1U << 31;
constexpr u64 kEnd = MemoryExport::kSizeBytes;

Bytes about(std::string_view name) { return pack(counted(name), u16{0}); }
Bytes query(std::string_view name, std::string_view context) {
  return pack(counted(name), u32{1}, counted(context));
}

// "disk" and the read-only "base", each on a loop of its own.
struct Bench {
  explicit Bench(Duration handshake_limit = 10min,
                 std::size_t shared_bytes = nbd::Server::kSharedBytes)
      : server(nbd::Server::make(handshake_limit, shared_bytes)) {
    std::signal(SIGPIPE, SIG_IGN);
    REQUIRE_OK(server->listen_on_unix_socket(path, std::nullopt));
    REQUIRE_OK(server->publish("disk", first, disk));
    REQUIRE_OK(
        server->publish("base", second, std::make_shared<MemoryExport>(second.loop(), true)));
  }
  ~Bench() { disk->stalled = false; }

  [[nodiscard]] RawClient greeted(u32 flags = 3) const {
    RawClient client(path);
    client.send(pack(flags));
    return client;
  }
  [[nodiscard]] RawClient attached(bool structured = false, std::string_view name = "disk") const {
    RawClient client = greeted();
    if (structured) REQUIRE(client.option(kChunks) == kAck);
    REQUIRE(client.option(kGo, about(name)) == kAck);
    return client;
  }
  void require_others_are_served() const { REQUIRE(attached().error_of(kFlush, 0, 0) == 0); }

  ScratchFolder folder;
  std::string path = folder.path() / "run" / "nbd.sock";
  LoopThread first;
  LoopThread second;
  std::shared_ptr<MemoryExport> disk = std::make_shared<MemoryExport>(first.loop(), false);
  std::unique_ptr<nbd::Server> server;
};

TEST_CASE("a handshake survives bad options, and moves between the exports' loops") {
  const Bench bench;
  RawClient client = bench.greeted();
  CHECK(client.option(99, Bytes(100)) == kError + 1);
  CHECK(client.option(kTls) == kError + 2);
  CHECK(client.option(kList, Bytes(1)) == kError + 3);
  CHECK(client.option(kGo) == kError + 3);
  CHECK(client.option(kGo, pack(~u32{0}, u16{0})) == kError + 3);
  CHECK(client.option(kGo, pack(counted("disk"), u16{1})) == kError + 3);
  CHECK(client.option(kQuery, pack(counted("disk"), ~u32{0})) == kError + 3);
  CHECK(client.option(kSelect, query("disk", "base:allocation")) == kError + 3);
  CHECK(client.option(kGo, about("")) == kError + 6);
  CHECK(client.option(kInfo, about(std::string(8000, '\xff'))) == kError + 6);
  CHECK(client.option(kInfo, about("disk")) == kAck);

  client.send_option(kInfo, about("base"));
  CHECK(client.option_reply().data == pack(u16{0}, kEnd, u16{0x10f}));
  CHECK(client.option_reply().data == pack(u16{3}, u32{1}, u32{4096}, u32{32 << 20}));
  CHECK(client.option_reply().code == kAck);
  bench.server->withdraw("base");
  client.send_option(kList);
  CHECK(client.option_reply().data == counted("disk"));
  CHECK(client.option_reply().code == kAck);
  REQUIRE(client.option(kGo, about("disk")) == kAck);
  CHECK(client.error_of(kRead, 0, 1) == 0);
}

TEST_CASE("the oldest option is answered with or without its padding") {
  const Bench bench;
  const bool padded = GENERATE(false, true);
  RawClient client = bench.greeted(padded ? 1 : 3);
  client.send_option(kByName, pack(std::string_view("disk")));
  REQUIRE(client.receive(padded ? 134 : 10) == pack(kEnd, u16{0x96d}, Bytes(padded ? 124 : 0)));
  REQUIRE(client.error_of(kRead, 0, 1) == 0);
}

TEST_CASE("what cannot be followed ends only its own connection") {
  const Bench bench;
  RawClient bystander = bench.attached();
  const auto drops = [](RawClient client, const Bytes& bytes) {
    client.send(bytes);
    return client.is_dropped();
  };
  const std::string_view magic = "IHAVEOPT";
  CHECK(drops(RawClient(bench.path), pack(u32{7})));
  CHECK(drops(bench.greeted(), Bytes(16)));
  CHECK(drops(bench.greeted(), pack(magic, u32{kByName}, counted("none"))));
  CHECK(drops(bench.attached(), Bytes(28)));
  CHECK(drops(bench.attached(),
              pack(u32{0x25609513}, u16{0}, u16{kWrite}, u64{1}, u64{0}, u32{(32 << 20) + 1})));

  RawClient oversized = bench.greeted();
  oversized.send(pack(magic, u32{kGo}, ~u32{0}));
  CHECK(oversized.option_reply().code == kError + 9);
  CHECK(oversized.is_dropped());
  RawClient aborting = bench.greeted();
  CHECK(aborting.option(kAbort) == kAck);
  CHECK(aborting.is_dropped());
  RawClient halting = bench.attached();
  halting.send_request(kWrite, 0, 4096, 0, Bytes(100));
  halting.hang_up();

  REQUIRE(comes_true([&] { return bench.disk->clients == 1; }));
  REQUIRE(bench.disk->calls == 0);
  REQUIRE(bystander.error_of(kRead, 0, 512) == 0);
}

TEST_CASE("a bad request gets the protocol's error, and never reaches the disk") {
  const Bench bench;
  const bool structured = GENERATE(false, true);
  RawClient client = bench.attached(structured);
  CHECK(client.error_of(kRead, kEnd - 1, 2) == 22);
  CHECK(client.error_of(kRead, ~u64{0}, 2) == 22);
  CHECK(client.error_of(kRead, 0, 0) == 22);
  CHECK(client.error_of(kRead, 0, (32 << 20) + 1) == (structured ? 75 : 22));
  CHECK(client.error_of(kRead, 0, 1, 1 << 15) == 22);
  CHECK(client.error_of(kWrite, kEnd, 100000) == 28);
  CHECK(client.error_of(kWrite, 0, 1, 2) == 22);
  CHECK(client.error_of(kZero, ~u64{0} - 1, ~u32{0}) == 28);
  CHECK(client.error_of(kTrim, kEnd, 1) == 22);
  CHECK(client.error_of(kFlush, 0, 1) == 22);
  CHECK(client.error_of(kStatus, 0, 512) == 22);
  CHECK(client.error_of(kCache, 0, 512) == 22);
  CHECK(client.error_of(999, 0, 512) == 22);
  CHECK(bench.disk->calls == 0);
  CHECK(client.error_of(kRead, kEnd - 1, 1, 4) == (structured ? 0 : 22));

  RawClient reader = bench.attached(structured, "base");
  for (const Verb verb : {kWrite, kTrim, kZero}) CHECK(reader.error_of(verb, 0, 512) == 1);
}

TEST_CASE("FUA flushes, and the disk's errors are told apart") {
  const Bench bench;
  RawClient client = bench.attached(GENERATE(false, true));
  CHECK((client.error_of(kWrite, 1, 3) == 0 && bench.disk->flushes == 0));
  CHECK((client.error_of(kWrite, 1, 3, 1) == 0 && bench.disk->flushes == 1));
  CHECK((client.error_of(kTrim, 1, 3, 1) == 0 && bench.disk->flushes == 2));
  bench.disk->full = true;
  CHECK(client.error_of(kWrite, 1, 3, 1) == 28);
  CHECK(client.error_of(kZero, 1, 3) == 5);
}

TEST_CASE("block status joins equal stretches, and needs the context of its own export") {
  const Bench bench;
  RawClient client = bench.greeted();
  REQUIRE(client.option(kChunks) == kAck);
  REQUIRE(client.option(kSelect, query("disk", "base:allocation")) == kAck);
  SECTION("selected") {
    REQUIRE(client.option(kGo, about("disk")) == kAck);
    client.send_request(kStatus, 0, 4);
    CHECK(client.reply().data == pack(1U, 2U, 0U, 1U, 2U, 1U, 3U));
    client.send_request(kStatus, 0, 4, 8);
    CHECK(client.reply().data == pack(1U, 2U, 0U));
  }
  SECTION("replaced") {
    REQUIRE(client.option(kSelect, query("disk", "base:")) == kAck);
    REQUIRE(client.option(kGo, about("disk")) == kAck);
    CHECK(client.error_of(kStatus, 0, 4) == 22);
  }
  SECTION("for another export") {
    REQUIRE(client.option(kGo, about("base")) == kAck);
    CHECK(client.error_of(kStatus, 0, 4) == 22);
  }
}

TEST_CASE("requests sent before a disconnect are carried out and answered") {
  const Bench bench;
  RawClient client = bench.attached();
  Bytes data(3 * kMiB + 5);
  for (std::size_t i = 0; i < data.size(); ++i) data[i] = static_cast<std::byte>(i % 251);
  const auto length = static_cast<u32>(data.size());
  client.send_request(kWrite, 7, length, 0, data);
  client.send_request(kRead, 7, length);
  client.send_request(kDisconnect, 0, 0);
  REQUIRE(client.reply().code == 0);
  REQUIRE((client.reply(length).data == data));
  REQUIRE(client.is_dropped());
  REQUIRE(bench.disk->sign_offs == 1);
}

TEST_CASE("a client that reads no replies costs bounded memory, and holds up nobody") {
  const Bench bench;
  RawClient stalled = bench.attached();
  constexpr int kRequests = 24;
  constexpr u32 kLength = 4 * kMiB;
  for (int i = 0; i < kRequests; ++i) stalled.send_request(kRead, 0, kLength);
  constexpr int kTaken = nbd::kMaxBytesUnderWay / kLength;
  REQUIRE(comes_true([&] { return bench.disk->calls >= kTaken; }));
  bench.require_others_are_served();
  REQUIRE(bench.disk->calls == kTaken);
  for (int i = 0; i < kRequests; ++i) REQUIRE(stalled.reply(kLength).code == 0);
}

TEST_CASE("stalled clients share one budget, and leave every other client its own share") {
  constexpr u32 kLarge = 8 * kMiB;
  const Bench bench(10min, kLarge - nbd::kOwnBytes);
  RawClient stalled = bench.attached();
  stalled.send_request(kRead, 0, kLarge);
  REQUIRE(comes_true([&] { return bench.disk->calls == 1; }));
  RawClient waiting = bench.attached();
  waiting.send_request(kRead, 0, kLarge);
  RawClient modest = bench.attached();
  REQUIRE(modest.error_of(kWrite, 0, nbd::kOwnBytes) == 0);
  REQUIRE(modest.error_of(kRead, 0, nbd::kOwnBytes) == 0);
  REQUIRE(bench.disk->calls == 3);

  if (GENERATE(false, true)) {
    stalled.hang_up();
  } else {
    REQUIRE(stalled.reply(kLarge).code == 0);
  }
  REQUIRE(waiting.reply(kLarge).code == 0);
  // Neither a write that is refused nor one that never arrives keeps its room.
  REQUIRE(waiting.error_of(kWrite, kEnd, kLarge) == 28);
  waiting.send_request(kWrite, 0, kLarge, 0, Bytes(kMiB));
  waiting.hang_up();
  REQUIRE(modest.error_of(kWrite, 0, kLarge) == 0);
}

TEST_CASE("a client that has stopped sending counts as broken, yet its requests are answered") {
  const Bench bench;
  RawClient client = bench.attached();
  bench.disk->stalled = true;
  constexpr int kTaken = nbd::kMaxRequestsUnderWay;
  for (int i = 0; i <= kTaken; ++i) client.send_request(kWrite, 0, 1, 0, Bytes(1));
  REQUIRE(comes_true([&] { return bench.disk->calls >= kTaken; }));
  bench.require_others_are_served();
  REQUIRE_FALSE(bench.disk->first_looked_broken);
  client.send_request(kDisconnect, 0, 0);
  client.stop_sending();
  bench.require_others_are_served();
  REQUIRE(bench.disk->first_looked_broken);
  bench.disk->stalled = false;
  for (int i = 0; i <= kTaken; ++i) REQUIRE(client.reply().code == 0);
}

TEST_CASE("a stalled disk gets a bounded number of requests, and none from a client that left") {
  const Bench bench;
  RawClient client = bench.attached();
  bench.disk->stalled = true;
  constexpr int kTaken = nbd::kMaxRequestsUnderWay;
  for (int i = 0; i < kTaken + 50; ++i) client.send_request(kWrite, 0, 1, 0, Bytes(1));
  REQUIRE(comes_true([&] { return bench.disk->calls >= kTaken; }));
  client.hang_up();
  REQUIRE(comes_true([&] { return bench.disk->abandons == 1; }));
  REQUIRE(bench.disk->clients == 1);
  bench.disk->stalled = false;
  REQUIRE(comes_true([&] { return bench.disk->clients == 0; }));
  REQUIRE((bench.disk->calls == kTaken && bench.disk->sign_offs == 0));
}

TEST_CASE("a handshake has a deadline, and an idle client has none") {
  const Bench bench(2s);
  RawClient idle = bench.attached();
  RawClient slow = bench.greeted();
  REQUIRE(slow.option(kInfo, about("disk")) == kAck);
  REQUIRE(slow.is_dropped());
  REQUIRE(idle.error_of(kRead, 0, 1) == 0);
}

TEST_CASE("silent connections make way for new ones") {
  const Bench bench;
  std::vector<RawClient> silent;
  while (silent.size() < nbd::kMaxHandshakes) silent.emplace_back(bench.path);
  bench.require_others_are_served();
  REQUIRE(silent.front().is_dropped());
}

TEST_CASE("the table admits a bounded number of connections") {
  const auto table = std::make_shared<nbd::ConnectionTable>();
  std::deque<nbd::ConnectionTable::Ticket> tickets;
  const auto admit = [&] {
    return tickets.emplace_back(table, -1, nbd::Security::kPlain, TimePoint{}).begin_transmission();
  };
  while (tickets.size() < nbd::kMaxConnections) REQUIRE_OK(admit());
  REQUIRE(admit().is(Errc::kRefused));
  tickets.pop_front();
  REQUIRE_OK(admit());
}

TEST_CASE("the table lets a bounded number of overdue handshakes wait for their exports") {
  const auto table = std::make_shared<nbd::ConnectionTable>();
  std::list<nbd::ConnectionTable::Ticket> tickets;
  const auto ask = [&](nbd::Security security) {
    return tickets.emplace_back(table, -1, security, TimePoint{}).check_may_wait();
  };
  while (tickets.size() < nbd::kMaxStranded) REQUIRE_OK(ask(nbd::Security::kForcedTls));
  table->cut_overdue_handshakes(TimePoint{});
  REQUIRE(ask(nbd::Security::kForcedTls).is(Errc::kRefused));
  REQUIRE_OK(ask(nbd::Security::kPlain));
  tickets.pop_front();
  REQUIRE_OK(ask(nbd::Security::kForcedTls));
}

TEST_CASE("the socket is private, is nobody else's, and goes with the server") {
  Bench bench;
  namespace fs = std::filesystem;
  CHECK(fs::status(bench.path).permissions() == static_cast<fs::perms>(0600));
  CHECK(bench.server->publish("disk", bench.first, bench.disk).is(Errc::kExists));
  const auto other = nbd::Server::make();
  CHECK(other->listen_on_unix_socket(bench.path, std::nullopt).is(Errc::kConflict));
  const std::string file = bench.folder.path() / "file";
  std::ofstream(file) << "precious";
  CHECK(other->listen_on_unix_socket(file, std::nullopt).is(Errc::kExists));
  CHECK(other->listen_on_unix_socket(file + std::string(200, 'x'), {}).is(Errc::kNameTooLong));
  CHECK_FALSE(other->set_credentials({"key", "certificate", "authority"}).ok());

  RawClient greeted = bench.greeted();
  RawClient attached = bench.attached();
  bench.server.reset();
  CHECK((greeted.is_dropped() && attached.is_dropped()));
  CHECK_FALSE(fs::exists(bench.path));
  REQUIRE_OK(other->listen_on_unix_socket(bench.path, ::getgid()));
  CHECK(fs::status(bench.path).permissions() == static_cast<fs::perms>(0660));
}

}  // namespace
}  // namespace covol::test
