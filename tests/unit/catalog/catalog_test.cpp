#include "catalog/catalog.h"

#include <algorithm>

#include "catalog/contents.h"
#include "catalog/files.h"
#include "catalog/paths.h"
#include "catalog/schema.h"
#include "catalog/snapshots.h"
#include "catalog/space.h"
#include "catalog/tree.h"
#include "format/layout.h"
#include "lun/lun.h"
#include "support/catch.h"
#include "support/cluster/audit.h"

namespace covol::test {
namespace {

const Uuid kVolume = Uuid::from_words(3, 4);

// The simulated target, for one user who may always write, until the first failure.
class PlainDisk final : public Disk, private WriteGuard {
 public:
  PlainDisk(SimLoop& loop, SimTarget& target)
      : loop_(loop),
        initiator_(target.connect("only")),
        lun_(loop, *initiator_, target.info(), ReservationKey{1}),
        gate_(loop) {
    lun_.start();
  }
  ~PlainDisk() override {
    fail();
    loop_.run(gate_.drain());
  }

  void fail() { gate_.spawn(stop_soon()); }
  Task<Status> read(DiskOffset offset, ByteSpan data) override { return lun_.read(offset, data); }
  Task<Status> write(DiskOffset offset, ByteView data) override {
    co_return co_await lun_.write(offset, std::span(&data, 1), *this);
  }
  Task<Status> flush() override { return lun_.flush(); }

 private:
  Task<> stop_soon() {
    initiator_->sever();
    co_await yield(loop_);
    co_await lun_.stop();
  }
  [[nodiscard]] bool is_open() const override { return true; }
  Task<Status> wait_until_open() override { co_return Status{}; }

  SimLoop& loop_;
  std::unique_ptr<SimInitiator> initiator_;
  Lun lun_;
  Gate gate_;
};

class Bench {
 public:
  explicit Bench(std::uint64_t seed = 1, std::uint64_t size_bytes = 256 * kMiB)
      : loop(seed),
        target(loop, {.size_bytes = size_bytes}),
        disk(std::make_unique<PlainDisk>(loop, target)) {
    REQUIRE_OK(loop.run(write_empty_catalog(*disk, kVolume, size_bytes, {})));
    REQUIRE_OK(open());
  }
  ~Bench() { close(); }

  Status open(std::uint64_t commit_seen = 0, CatalogTuning tuning = {}) {
    close();
    auto opened = loop.run(Catalog::open(loop, *disk, kVolume, commit_seen, tuning));
    if (opened.ok()) catalog = std::move(*opened);
    return status_of(opened);
  }
  void cut_power() {
    target.power_cut();
    disk->fail();
  }
  void restore_power() {
    close();
    target.before_each_write({});
    target.power_on();
    disk = std::make_unique<PlainDisk>(loop, target);
  }
  Status run(Catalog::Job job) { return loop.run(catalog->run(std::move(job))); }
  std::uint64_t number(const char* sql) {
    std::uint64_t found = 0;
    REQUIRE_OK(run([&](Transaction& txn) {
      found = txn.db.number(sql);
      return Status{};
    }));
    return found;
  }

  SimLoop loop;
  SimTarget target;
  std::unique_ptr<PlainDisk> disk;
  std::unique_ptr<Catalog> catalog;

 private:
  void close() {
    if (catalog) loop.run(catalog->close());
    catalog.reset();
  }
};

// A tree of a/b/disk, a/other and c, and a way to ask for paths.
class Named : public Bench {
 public:
  using Paths = std::vector<std::string>;

  InodeId make(InodeId directory, const std::string& name, std::uint32_t type = kTypeRegular) {
    InodeId made{};
    REQUIRE_OK(run([&](Transaction& txn) {
      made = value_of(tree::create(txn, directory, name, {.mode = type})).inode;
      return Status{};
    }));
    return made;
  }
  Paths find(const std::vector<InodeId>& inodes, paths::Limits limits = {}) {
    Paths found;
    REQUIRE_OK(run([&](Transaction& txn) {
      found = paths::find(txn, inodes, limits);
      return Status{};
    }));
    return found;
  }
  void rename(InodeId from, const std::string& name, InodeId to, const std::string& new_name,
              RenameMode mode = RenameMode::kReplace) {
    REQUIRE_OK(
        run([&](Transaction& txn) { return tree::rename(txn, from, name, to, new_name, mode); }));
  }
  void unlink(InodeId directory, const std::string& name) {
    REQUIRE_OK(run([&](Transaction& txn) { return tree::remove(txn, directory, name, false); }));
  }

  InodeId a = make(kRootInode, "a", kTypeDirectory);
  InodeId b = make(a, "b", kTypeDirectory);
  InodeId c = make(kRootInode, "c", kTypeDirectory);
  InodeId image = make(b, "disk");
  InodeId other = make(a, "other");
};

TEST_CASE("a large catalog stays in memory, unless the process has too many such") {
  Bench bench;
  for (int mebibytes = 0; mebibytes < 24; ++mebibytes) {
    REQUIRE_OK(bench.run([&](Transaction& txn) {
      txn.db.execute("INSERT INTO xattrs VALUES (?, '', zeroblob(?))", mebibytes, kMiB);
      return Status{};
    }));
  }
  const auto reads_of_a_scan = [&] {
    const std::uint64_t before = bench.target.counters().reads;
    REQUIRE(bench.number("SELECT count(*) FROM xattrs WHERE value = zeroblob(1048576)") == 24);
    return bench.target.counters().reads - before;
  };
  reads_of_a_scan();
  CHECK(reads_of_a_scan() == 0);

  Database others(":memory:", nullptr);
  others.run_script("CREATE TABLE ballast (value); INSERT INTO ballast VALUES (zeroblob(2e8))");
  CHECK(reads_of_a_scan() > 0);
}

TEST_CASE("a part of a page can be read, and is checked like the whole") {
  Bench bench;
  const std::unique_ptr<Worker> worker = bench.loop.make_worker();
  PageFile pages(bench.loop, *worker, *bench.disk);
  pages.set_segments({{30000, 30003}});
  Bytes page(kBlockBytes);
  page[5] = std::byte{7};
  Bytes part(10);
  Status written;
  Status sound;
  Status damaged;
  bench.loop.run(worker->run([&] {
    written = pages.write(kBlockBytes, page);
    if (written.ok()) written = pages.sync();
    damaged = pages.read(2 * kBlockBytes, part);
    sound = pages.read(kBlockBytes + 4, part);
  }));
  REQUIRE_OK(written);
  REQUIRE_OK(sound);
  CHECK(part[1] == std::byte{7});
  CHECK(contains(outcome(damaged), "page 3 of the catalog fails its checksum"));
}

TEST_CASE_METHOD(Named, "paths follow renames, and are empty for what has no name") {
  REQUIRE(find({image, other, image}) == Paths{"a/b/disk", "a/other", "a/b/disk"});
  rename(a, "b", c, "moved");
  rename(b, "disk", a, "other", RenameMode::kExchange);
  REQUIRE(find({image, other}) == Paths{"a/other", "c/moved/disk"});
  unlink(a, "other");
  REQUIRE(find({image, InodeId{999}, kRootInode, other}) == Paths{"", "", "", "c/moved/disk"});
}

TEST_CASE_METHOD(Named, "a file is found although its inode does not say where it is") {
  SECTION("since it has lost its first name") {
    REQUIRE_OK(run([&](Transaction& txn) { return status_of(tree::link(txn, image, c, "disk")); }));
    unlink(b, "disk");
  }
  SECTION("since the release that wrote the catalog recorded no parents of files") {
    rename(b, "disk", c, "disk");
    REQUIRE_OK(run([&](Transaction& txn) {
      txn.db.execute("UPDATE inodes SET parent = 0 WHERE mode = ?", kTypeRegular);
      return Status{};
    }));
  }
  REQUIRE(find({image, other}) == Paths{"c/disk", "a/other"});
}

TEST_CASE_METHOD(Named, "the search for paths is bounded, and a crowd hides only its own files") {
  InodeId last{};
  for (int number = 100; number < 130; ++number) last = make(a, "x" + std::to_string(number));
  rename(a, "other", c, "other");
  REQUIRE(find({last, other}, {.entries_per_search = 10}) == Paths{"", "c/other"});
  REQUIRE(find({last}, {.entries_in_all = 10}) == Paths{""});
  REQUIRE(find({last, image}, {.path_bytes = 7}) == Paths{"a/x129", ""});
}

// Each takes a page of the catalog.
Catalog::Job make_symlinks(std::uint64_t first, std::uint64_t count) {
  return [=](Transaction& txn) {
    const NewInode link{.mode = kTypeSymlink, .symlink_target = std::string(3000, 'x')};
    Status status;
    for (std::uint64_t n = first; n < first + count && status.ok(); ++n) {
      status = status_of(tree::create(txn, kRootInode, std::to_string(n), link));
    }
    return status;
  };
}

}  // namespace

TEST_CASE("jobs that arrive together share one flush, and one that fails is undone alone") {
  Bench bench;
  REQUIRE_OK(bench.run(make_symlinks(100, 1)));
  const std::uint64_t flushes = bench.target.counters().flushes;
  std::vector<Task<Status>> jobs;
  for (std::uint64_t n = 0; n < 32; ++n) jobs.push_back(bench.catalog->run(make_symlinks(n, 1)));
  jobs.insert(jobs.begin() + 5, bench.catalog->run(make_symlinks(98, 3)));
  const Status first_failure = bench.loop.run(run_all(bench.loop, std::move(jobs)));
  REQUIRE(first_failure.is(Errc::kExists));
  REQUIRE(bench.target.counters().flushes == flushes + 1);
  REQUIRE(bench.number("SELECT count(*) FROM entries") == 33);
  REQUIRE(bench.target.counters().flushes == flushes + 1);
  REQUIRE(audit(bench.target, kVolume).problems == "");
}

TEST_CASE("a read that follows a change is not answered if the change is not durable") {
  Bench bench;
  bench.target.before_each_write([&](const SimWrite&) { bench.cut_power(); });
  Gate gate(bench.loop);
  gate.spawn([](Catalog& catalog) -> Task<> {
    [[maybe_unused]] const Status lost = co_await catalog.run(make_symlinks(0, 1));
  }(*bench.catalog));
  InodeId seen{};
  const Status answered = bench.run([&](Transaction& txn) {
    seen = *tree::lookup(txn, kRootInode, "0");
    return Status{};
  });
  REQUIRE(seen != InodeId{});
  REQUIRE_FALSE(answered.ok());
  REQUIRE_FALSE(bench.catalog->health().ok());
}

TEST_CASE("a power cut at any write of a checkpoint or a growth loses no commit") {
  constexpr std::uint64_t kBefore = 736;  // Just short of the first growth.
  constexpr std::uint64_t kJobs = 6;
  constexpr std::uint64_t kPerJob = 4;
  for (std::uint64_t nth = 1;; ++nth) {
    CAPTURE(nth);
    Bench bench(nth);
    REQUIRE_OK(bench.run(make_symlinks(0, kBefore)));
    REQUIRE_OK(bench.open(0, {.checkpoint_pages = 20}));
    REQUIRE(bench.number("SELECT count(*) FROM segments") == 2);
    std::uint64_t writes = 0;
    bench.target.before_each_write([&](const SimWrite&) {
      if (++writes == nth) bench.cut_power();
    });
    std::uint64_t done = 0;
    while (done < kJobs && bench.run(make_symlinks(kBefore + done * kPerJob, kPerJob)).ok()) ++done;
    if (bench.target.powered()) {
      bench.target.before_each_write({});
      REQUIRE(bench.number("SELECT count(*) FROM segments") == 3);
      break;
    }
    const std::uint64_t commit_seen = bench.catalog->counters().commit;
    bench.restore_power();
    REQUIRE_OK(bench.open(commit_seen));
    const std::uint64_t found = bench.number("SELECT count(*) FROM entries") - kBefore;
    REQUIRE((found == done * kPerJob || found == (done + 1) * kPerJob));
    REQUIRE_OK(bench.run(make_symlinks(10000, 50)));
    REQUIRE(audit(bench.target, kVolume).problems == "");
  }
}

bool is_filler(const SimWrite& write) {
  return std::ranges::all_of(write.data, [](std::byte it) { return it == std::byte{0xff}; });
}

TEST_CASE("a catalog that grows steadily claims all of its segments, a MiB at a time") {
  Bench bench;
  RangeSet claimed;
  bench.target.before_each_write([&](const SimWrite& write) {
    const std::uint64_t first = raw(write.offset) / kBlockBytes;
    if (is_filler(write)) claimed.add({first, first + write.data.size() / kBlockBytes});
  });
  for (std::uint64_t made = 0; made < 3000; made += 10) {
    const std::uint64_t before = claimed.total();
    REQUIRE_OK(bench.run(make_symlinks(made, 10)));
    REQUIRE((claimed.total() - before) * kBlockBytes <= kMiB);
  }
  bench.target.before_each_write({});
  REQUIRE_OK(bench.run([&](Transaction& txn) {
    const std::vector<Range> segments = load_segments(txn.db).database;
    const bool whole = claimed.covers(segments.at(1)) && claimed.covers(segments.at(2));
    if (segments.at(1).end == txn.counters.total_blocks) {
      return Status(Error{Errc::kIo, "a short copy would lose the catalog"});
    }
    return whole ? Status{} : Error{Errc::kIo, "a segment is not claimed"};
  }));
  REQUIRE(audit(bench.target, kVolume).problems == "");
}

TEST_CASE("a power cut as a claimed segment joins the catalog loses no commit and no block") {
  for (std::uint64_t nth = 1;; ++nth) {
    CAPTURE(nth);
    Bench bench(nth);
    REQUIRE_OK(bench.run(make_symlinks(0, 450)));
    std::uint64_t claimed_bytes = 0;
    std::uint64_t writes = 0;
    bench.target.before_each_write([&](const SimWrite& write) {
      claimed_bytes += is_filler(write) ? write.data.size() : 0;
      if (claimed_bytes >= 8 * kMiB && ++writes == nth) bench.cut_power();
    });
    std::uint64_t made = 450;
    while (claimed_bytes < 8 * kMiB && bench.run(make_symlinks(made, 10)).ok()) made += 10;
    bench.target.before_each_write({});
    if (bench.target.powered()) {
      REQUIRE(nth > 3);
      REQUIRE(bench.number("SELECT count(*) FROM segments") == 3);
      break;
    }
    const std::uint64_t commit_seen = bench.catalog->counters().commit;
    bench.restore_power();
    REQUIRE_OK(bench.open(commit_seen));
    const std::uint64_t found = bench.number("SELECT count(*) FROM entries");
    REQUIRE((found == made || found == made + 10));
    REQUIRE_OK(bench.run(make_symlinks(10000, 250)));
    REQUIRE(audit(bench.target, kVolume).problems == "");
  }
}

TEST_CASE("blocks that are taken while the catalog claims them are left alone") {
  Bench bench;
  RangeSet lent;
  int claims = 0;
  bool trespassed = false;
  bench.target.before_each_write([&](const SimWrite& write) {
    const std::uint64_t first = raw(write.offset) / kBlockBytes;
    claims += is_filler(write) ? 1 : 0;
    trespassed = trespassed || lent.overlaps({first, first + blocks_for(write.data.size())});
  });
  std::uint64_t made = 0;
  for (; made < 1000; made += 10) {
    REQUIRE_OK(bench.run(make_symlinks(made, 10)));
    if (claims > 0) break;
  }
  REQUIRE(claims == 1);
  REQUIRE_OK(bench.run([&](Transaction& txn) {
    for (const Range blocks : space::allocate(txn, txn.counters.free_blocks)) lent.add(blocks);
    return Status{};
  }));
  for (int name = 0; name < 5; ++name) {
    REQUIRE_OK(bench.run([name](Transaction& txn) {
      return tree::remove(txn, kRootInode, std::to_string(name), false);
    }));
  }
  bench.target.before_each_write({});
  REQUIRE_FALSE(trespassed);
}

TEST_CASE("the catalog grows until the volume is full, and can still delete then") {
  Bench bench(1, layout::kMinLunBytes);
  std::uint64_t made = 0;
  Status status;
  while ((status = bench.run(make_symlinks(made, 200))).ok()) made += 200;
  REQUIRE(status.is(Errc::kNoSpace));
  REQUIRE(made * kBlockBytes > 60 * kMiB);
  REQUIRE_OK(bench.open());
  REQUIRE_OK(bench.run([](Transaction& txn) {
    Status removed;
    for (int n = 0; n < 500 && removed.ok(); ++n)
      removed = tree::remove(txn, kRootInode, std::to_string(n), false);
    return removed;
  }));
  REQUIRE_OK(bench.run(make_symlinks(0, 10)));
  REQUIRE(audit(bench.target, kVolume).problems == "");
}

TEST_CASE("every block that was lent can be committed as an extent of its own") {
  Bench bench(1, kGiB);
  const Incarnation writer{1};
  InodeId file{};
  RangeSet pool;
  REQUIRE_OK(bench.run([&](Transaction& txn) {
    file = tree::create(txn, kRootInode, "sparse", {kTypeRegular})->inode;
    for (auto lent = space::lend(txn, writer, kGiB); lent.ok();
         lent = space::lend(txn, writer, kGiB)) {
      for (const Range blocks : *lent) pool.add(blocks);
    }
    return Status{};
  }));
  // Others go on creating for as long as they may.
  for (std::uint64_t made = 0; bench.run(make_symlinks(made, 200)).ok();) made += 200;

  std::vector<Extent> batch;
  for (const Range blocks : pool.ranges()) {
    for (std::uint64_t block = blocks.begin; block < blocks.end; ++block) {
      batch.push_back({kTiB + 2 * block, block, 1});
      if (batch.size() < 4096) continue;
      REQUIRE_OK(bench.run([&](Transaction& txn) {
        return contents::commit(txn, writer, file, batch, kMaxFileBytes, std::nullopt);
      }));
      batch.clear();
    }
  }
  REQUIRE_OK(bench.open());
}

TEST_CASE("a damaged page is reported, not served") {
  Bench bench;
  const DiskOffset in_counters{40 * kMiB + kBlockBytes + 4000};
  bench.target.poke(in_counters, Bytes(1, ~bench.target.peek(in_counters, 1)[0]));
  const Status opened = bench.open();
  REQUIRE(opened.is(Errc::kCorrupt));
  REQUIRE(contains(outcome(opened), "page 2 of the catalog fails its checksum"));
}

TEST_CASE("a name is any bytes but the slash and zero, and never leaves its directory") {
  Bench bench;
  const auto create = [&](const std::string& name) {
    return bench.run([&](Transaction& txn) {
      return status_of(tree::create(txn, kRootInode, name, {kTypeRegular}));
    });
  };
  for (const std::string name : {"'); DROP TABLE entries; --", "\xff\xfe", "A", "a", "..."}) {
    REQUIRE_OK(create(name));
    REQUIRE(create(name).is(Errc::kExists));
  }
  for (const std::string& name :
       std::vector<std::string>{"", ".", "..", "../x", "a/b", {'a', '\0'}}) {
    REQUIRE(create(name).is(Errc::kInvalidArgument));
  }
  REQUIRE_OK(create(std::string(255, 'n')));
  REQUIRE(create(std::string(256, 'n')).is(Errc::kNameTooLong));
}

TEST_CASE(
    "a commit may add only blocks of the writer's own pool, and frees those that it replaces") {
  Bench bench;
  const Incarnation writer{7};
  InodeId file{};
  std::uint64_t first = 0;
  REQUIRE_OK(bench.run([&](Transaction& txn) {
    file = tree::create(txn, kRootInode, "file", {kTypeRegular})->inode;
    first = space::lend(txn, writer, 10)->front().begin;
    return Status{};
  }));
  const auto commit = [&](Incarnation who, Extent extent) {
    return bench.run([&](Transaction& txn) {
      return contents::commit(txn, who, file, {extent}, 20 * kBlockBytes, std::nullopt);
    });
  };
  REQUIRE(commit(Incarnation{8}, {0, first, 1}).is(Errc::kProtocol));
  REQUIRE(commit(writer, {0, first, 11}).is(Errc::kProtocol));
  REQUIRE(commit(writer, {20, first, 1}).is(Errc::kProtocol));
  REQUIRE_OK(commit(writer, {0, first, 1}));
  REQUIRE(commit(writer, {1, first, 1}).is(Errc::kProtocol));
  REQUIRE_OK(commit(writer, {2, first + 2, 1}));
  REQUIRE_OK(commit(writer, {1, first + 1, 1}));
  REQUIRE(audit(bench.target, kVolume).extents == 1);
  REQUIRE(commit(writer, {0, first + 1, 1}).is(Errc::kProtocol));
  REQUIRE_OK(commit(writer, {1, first + 5, 1}));
  REQUIRE_OK(commit(writer, {30, first + 6, 2, true}));
  const Audit found = audit(bench.target, kVolume);
  REQUIRE(found.problems == "");
  REQUIRE(found.extents == 4);
  REQUIRE(found.counters.reserved_blocks == 2);
}

TEST_CASE("a snapshot measures the same however little memory that may take") {
  constexpr std::uint64_t kExtents = 300;
  constexpr Incarnation kWriter{1};
  Bench bench;
  TreeCopy copy(twins::Batch{1}, true);
  REQUIRE_OK(bench.run([&](Transaction& txn) {
    const InodeId file = tree::create(txn, kRootInode, "disk", {kTypeRegular})->inode;
    const std::uint64_t first = space::lend(txn, kWriter, 3 * kExtents)->at(0).begin;
    std::vector<Extent> extents;
    for (std::uint64_t n = 0; n < kExtents; ++n) {
      extents.push_back({2 * n, first + 3 * (n * 7 % kExtents), 2});
    }
    Status status = contents::commit(txn, kWriter, file, extents, 2 * kExtents * kBlockBytes, {});
    if (status.ok()) status = snapshots::begin_creating(txn, copy, "s", {});
    while (status.ok() && !*copy.walk(txn)) continue;
    twins::set_stage(txn, copy.batch(), twins::Stage::kAfterInstant);
    while (status.ok() && twins::fill(txn, copy.batch())->has_value()) continue;
    if (status.ok()) status = snapshots::finish_creating(txn, {"s", {}, copy.root()});
    return status.ok() ? contents::commit(txn, kWriter, file, {}, 0, {}, {{11, 112}}) : status;
  }));

  snapshots::Gauge gauge(copy.root(), GENERATE(4, 33, 100'000));
  REQUIRE_OK(bench.run([&](Transaction& txn) {
    while (!*gauge.step(txn)) continue;
    return Status{};
  }));
  REQUIRE(gauge.usage().files == 1);
  REQUIRE(gauge.usage().data_bytes == 2 * kExtents * kBlockBytes);
  REQUIRE(gauge.usage().exclusive_bytes == 101 * kBlockBytes);
}

}  // namespace covol::test
