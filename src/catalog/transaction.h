// One job's access to the catalog. It exists on the catalog's worker, for the length of the job.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "catalog/sql.h"
#include "format/file_types.h"

namespace covol {

// The one row of the `counters` table, which is saved with each commit.
struct Counters {
  std::uint64_t commit = 0;
  std::uint64_t total_blocks = 0;
  std::uint64_t free_blocks = 0;
  std::uint64_t pooled_blocks = 0;
  std::uint64_t inodes = 0;
  std::uint64_t last_inode = 0;
  std::uint64_t last_cookie = 0;
  std::uint64_t reserved_blocks = 0;
  std::uint64_t discarded_blocks = 0;
  std::uint64_t dropped_blocks = 0;

  static Counters load(Database& db);
  void save(Database& db) const;
};

struct NameChange {
  InodeId directory{};
  std::string name;
  InodeId inode{};  // Zero if the name is gone.
};

struct Transaction {
  Database& db;
  Counters counters;
  FileTime now;
  // The volume is so full that the catalog cannot grow. What room it has left is kept for deleting,
  // truncating and committing.
  bool cramped = false;
  bool unmaps = false;  // Blocks that leave a file are to be unmapped before they are free.

  // What the job did or showed, so that caches can be kept in step.
  std::set<InodeId> shown;
  std::set<InodeId> shown_with_xattrs;
  std::set<InodeId> changed;
  std::set<InodeId> created;
  std::vector<NameChange> names;
  InodeId listed{};  // A directory all of whose names are among those.
};

}  // namespace covol
