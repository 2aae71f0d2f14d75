// Recognises other software's data on a disk, with libblkid.
#pragma once

#include <optional>
#include <string>

#include "base/types.h"

namespace covol {

// The first and last bytes of a disk, which is where signatures are kept.
struct DiskEnds {
  std::uint64_t size_bytes = 0;
  Bytes head;
  Bytes tail;
};

// For people: "an ext4 file system". It takes some milliseconds, so call it on a Worker.
std::optional<std::string> name_signature(const DiskEnds& disk);

}  // namespace covol
