// The blocking half of Catalog. Every call comes from a job of the worker, and may throw SqlError.
#pragma once

#include <optional>
#include <span>

#include "catalog/catalog.h"
#include "catalog/files.h"
#include "catalog/vfs.h"
#include "format/segment_table.h"

namespace covol {

class Catalog::Store {
 public:
  Store(Loop& loop, Worker& worker, Disk& disk, const Uuid& volume);
  // On the loop, where rolling back a failed transaction must not try to read.
  ~Store() { vfs_.shut(); }

  void open(std::uint64_t commit_seen, CatalogTuning tuning);
  // Runs a bounded number of the jobs, at least one, in one transaction. Returns their outcomes.
  std::vector<Status> run_group(std::span<const Job* const> jobs, FileTime now);
  void shorten_log();

  [[nodiscard]] const Counters& counters() const { return counters_; }
  // The disk's own account of a failure, which says more than SQLite's.
  [[nodiscard]] const Status& disk_health() const { return vfs_.health(); }

 private:
  Database& db();
  std::vector<Status> transact(std::span<const Job* const> jobs, FileTime now);
  [[nodiscard]] std::uint64_t growth_blocks() const;
  [[nodiscard]] bool has_headroom(std::uint64_t extra_blocks = 0);
  void fit_cache();
  void keep_headroom();
  void grow_ahead();
  void publish_segments();
  Task<> read_segments(Status& outcome);
  Task<> write_segments(Status& outcome);
  Task<> claim(Range blocks, Status& outcome);

  Worker& worker_;
  Disk& disk_;
  Uuid volume_;
  SegmentTable segments_;
  MirrorState segments_state_;
  PageFile pages_;
  LogFile log_;
  CatalogVfs vfs_;
  std::optional<Database> db_;
  std::uint64_t cache_bytes_ = 0;
  Counters counters_;
  std::optional<std::uint64_t> headroom_checked_at_;  // A commit.
  bool cramped_ = false;
  // Free blocks that are to become the next segment, and the end of them that is still unclaimed.
  Range next_segment_;
  Range unclaimed_;
};

}  // namespace covol
