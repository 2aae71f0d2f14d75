// Finds out what a LUN holds, without changing it.
#pragma once

#include <optional>
#include <string>

#include "format/label.h"
#include "lun/disk.h"
#include "runtime/loop.h"

namespace covol {

struct Survey {
  // For people: "an ext4 file system", "a Covol volume named Volume1", "unrecognised data". Empty
  // if the LUN is blank wherever signatures are kept.
  std::string contents;
  std::optional<Label> label;  // If it is a Covol volume that this version can read.
};

Task<Result<Survey>> survey_lun(Loop& loop, DiskReader& disk, std::uint64_t size_bytes);

}  // namespace covol
