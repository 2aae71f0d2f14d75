#include "catalog/store.h"

#include <fmt/core.h>

#include "catalog/schema.h"
#include "catalog/space.h"
#include "catalog/twins.h"

namespace covol {
namespace {

// A group takes no more jobs once it has changed this many rows. With the bounds on single jobs,
// that limits the log and the headroom that one transaction can use up.
constexpr std::int64_t kMaxRowsPerGroup = 1024;

// Each changed row may split a page, so a transaction can at most double a small database.
constexpr std::uint64_t kBaseHeadroomBlocks = 2 * kMiB / kBlockBytes;
constexpr std::uint64_t kMaxSplitBlocks = 16 * kMiB / kBlockBytes;
// Growing by a share keeps the number of segments small at any size.
constexpr std::uint64_t kMinGrowthBlocks = 8 * kMiB / kBlockBytes;
constexpr std::uint64_t kGrowthShare = 8;
// Claiming a segment writes all of it. So that begins early, and each group waits for one step.
constexpr std::uint64_t kClaimStepBlocks = kMiB / kBlockBytes;
constexpr std::uint64_t kEarlyShare = 4;  // Of a growth.

// Pages that are not cached are read one at a time. The smaller cache cannot hold a million
// extents.
constexpr std::uint64_t kMinCacheBytes = 16 * kMiB;
constexpr std::uint64_t kMaxCacheBytes = 64 * kMiB;
constexpr std::uint64_t kSharedCacheBytes = 192 * kMiB;

void throw_unless_ok(const Status& status) {
  if (!status.ok()) throw SqlError(status.error().code, status.error().message);
}

}  // namespace

Catalog::Store::Store(Loop& loop, Worker& worker, Disk& disk, const Uuid& volume)
    : worker_(worker),
      disk_(disk),
      volume_(volume),
      pages_(loop, worker, disk),
      log_(loop, worker, disk),
      vfs_(pages_, log_) {}

Database& Catalog::Store::db() {
  INVARIANT(db_.has_value());
  return *db_;
}

Task<> Catalog::Store::read_segments(Status& outcome) {
  Result<SegmentTable> table = co_await read_segment_table(disk_, volume_, segments_state_);
  outcome = status_of(table);
  if (table.ok()) segments_ = std::move(*table);
}

Task<> Catalog::Store::write_segments(Status& outcome) {
  outcome = co_await write_segment_table(disk_, volume_, segments_state_, segments_);
}

Task<> Catalog::Store::claim(Range blocks, Status& outcome) {
  outcome = co_await claim_storage(disk_, blocks);
}

void Catalog::Store::open(std::uint64_t commit_seen, CatalogTuning tuning) {
  Status read;
  worker_.block_on(read_segments(read));
  throw_unless_ok(read);
  pages_.set_segments(segments_.database);
  log_.set_segments(segments_.log);

  db_.emplace("catalog", vfs_.name());
  db().run_script(fmt::format(
      "PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = FULL; PRAGMA temp_store = MEMORY;"
      " PRAGMA secure_delete = OFF; PRAGMA cache_spill = OFF;"
      " PRAGMA trusted_schema = OFF; PRAGMA wal_autocheckpoint = {}",
      tuning.checkpoint_pages));
  fit_cache();
  twins::create_tables(db());
  counters_ = Counters::load(db());
  if (counters_.commit < commit_seen) {
    throw SqlError(Errc::kCorrupt,
                   fmt::format("the catalog ends at commit {}, but a node has seen commit {}; its "
                               "log is damaged, or the array lost writes that it had flushed",
                               counters_.commit, commit_seen));
  }
  // Recovery may stop in the middle of a block, and appending there would put the last commit at
  // risk. After a checkpoint the log starts over instead.
  db().run_script("PRAGMA wal_checkpoint(RESTART)");
  publish_segments();
  throw_unless_ok(disk_health());
}

std::vector<Status> Catalog::Store::run_group(std::span<const Job* const> jobs, FileTime now) {
  fit_cache();
  keep_headroom();
  return transact(jobs, now);
}

void Catalog::Store::fit_cache() {
  // It grows only if there is room for all of it, so that it does not shrink again at once.
  const std::uint64_t growth_bytes = kMaxCacheBytes - cache_bytes_;
  const bool fits = memory_of_all_databases() + growth_bytes < kSharedCacheBytes;
  const std::uint64_t wanted = fits ? kMaxCacheBytes : kMinCacheBytes;
  if (std::exchange(cache_bytes_, wanted) == wanted) return;
  db().run_script(fmt::format("PRAGMA cache_size = -{}", wanted / kKiB));
}

// The log starts over with the first commit after a checkpoint.
void Catalog::Store::shorten_log() {
  db().run_script("PRAGMA wal_checkpoint(RESTART)");
  db().execute("BEGIN");
  ++counters_.commit;
  counters_.save(db());
  db().execute("COMMIT");
  throw_unless_ok(disk_health());
}

std::vector<Status> Catalog::Store::transact(std::span<const Job* const> jobs, FileTime now) {
  std::vector<Status> outcomes;
  bool changed = false;
  const std::int64_t rows_at_start = db().rows_changed();
  db().execute("BEGIN");
  for (const Job* job : jobs) {
    const std::int64_t rows_before = db().rows_changed();
    if (rows_before - rows_at_start >= kMaxRowsPerGroup) break;
    Transaction txn{.db = db(), .counters = counters_, .now = now, .cramped = cramped_};
    db().execute("SAVEPOINT job");
    outcomes.push_back((*job)(txn));
    if (outcomes.back().ok()) {
      counters_ = txn.counters;
      changed = changed || db().rows_changed() != rows_before;
    } else {
      db().execute("ROLLBACK TO job");
    }
    db().execute("RELEASE job");
  }
  if (changed) {
    ++counters_.commit;
    counters_.save(db());
    db().execute("COMMIT");
  } else {
    db().execute("ROLLBACK");
  }
  throw_unless_ok(disk_health());
  return outcomes;
}

std::uint64_t Catalog::Store::growth_blocks() const {
  return std::max(kMinGrowthBlocks, pages_.size_bytes() / kBlockBytes / kGrowthShare);
}

bool Catalog::Store::has_headroom(std::uint64_t extra_blocks) {
  const std::uint64_t used =
      db().number("PRAGMA page_count") - db().number("PRAGMA freelist_count");
  return used + kBaseHeadroomBlocks + std::min(used, kMaxSplitBlocks) + extra_blocks <=
         pages_.size_bytes() / kBlockBytes;
}

void Catalog::Store::keep_headroom() {
  if (counters_.commit == headroom_checked_at_) return;
  const Job grow = [this](Transaction& txn) {
    for (const Range segment : space::allocate(txn, growth_blocks())) {
      Status claimed;
      worker_.block_on(claim(segment, claimed));
      if (claimed.is(Errc::kNoSpace)) return claimed;
      throw_unless_ok(claimed);
      add_database_segment(txn.db, segment);
    }
    return Status{};
  };
  const std::array jobs = {&grow};
  grow_ahead();
  cramped_ = !has_headroom();
  while (cramped_ && counters_.free_blocks > 0) {
    // The array is full, and may not be at the next attempt.
    if (!transact(jobs, {}).front().ok()) return;
    publish_segments();
    cramped_ = !has_headroom();
  }
  headroom_checked_at_ = counters_.commit;
}

// This runs after every commit, so nobody can be lent the blocks, or unmap them, without its
// seeing.
void Catalog::Store::grow_ahead() {
  if (has_headroom(growth_blocks() / kEarlyShare)) {
    next_segment_ = {};
    return;
  }
  const Job step = [this](Transaction& txn) {
    // On a volume that is nearly full, nothing is taken before it is needed.
    if (space::spare_blocks(txn) < kGrowthShare * growth_blocks()) {
      next_segment_ = {};
    } else if (next_segment_.empty() || !space::is_free(txn, next_segment_)) {
      unclaimed_ = next_segment_ = space::out_of_the_way(txn, growth_blocks());
    }
    if (next_segment_.empty()) return Status{};
    const Range part = unclaimed_.clipped_to({0, unclaimed_.begin + kClaimStepBlocks});
    Status claimed;
    worker_.block_on(claim(part, claimed));
    if (claimed.is(Errc::kNoSpace)) return claimed;
    throw_unless_ok(claimed);
    unclaimed_.begin = part.end;
    if (unclaimed_.empty()) {
      space::take(txn, next_segment_);
      add_database_segment(txn.db, std::exchange(next_segment_, {}));
    }
    return Status{};
  };
  const std::array jobs = {&step};
  const std::uint64_t commit_before = counters_.commit;
  transact(jobs, {});
  if (counters_.commit != commit_before) publish_segments();
}

// SQLite may use a segment only once the table on the LUN lists it.
void Catalog::Store::publish_segments() {
  SegmentTable listed = load_segments(db());
  if (listed != segments_) {
    segments_ = std::move(listed);
    Status written;
    worker_.block_on(write_segments(written));
    throw_unless_ok(written);
    pages_.set_segments(segments_.database);
  }
  // A page beyond them could be committed to the log, but never checkpointed.
  db().run_script(fmt::format("PRAGMA max_page_count = {}", pages_.size_bytes() / kBlockBytes));
}

}  // namespace covol
