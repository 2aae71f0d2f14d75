// The catalog's tables, and the empty catalog of a new volume.
#pragma once

#include "catalog/transaction.h"
#include "format/segment_table.h"
#include "lun/disk.h"

namespace covol {

// Writes to blocks that the catalog is about to get, so that a thin array runs out now, and not in
// the middle of a commit.
Task<Status> claim_storage(Disk& disk, Range blocks);

// Writes a catalog that holds an empty root directory, and its segment table. Durable on success.
Task<Status> write_empty_catalog(Disk& disk, Uuid volume, std::uint64_t lun_bytes, FileTime now);

// The catalog lists its own segments, and is right where the segment table lags behind.
SegmentTable load_segments(Database& db);
void add_database_segment(Database& db, Range segment);

}  // namespace covol
