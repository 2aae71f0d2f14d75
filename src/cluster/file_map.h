// Where a file's data is on its LUN.
#pragma once

#include <string>
#include <vector>

#include "client/client.h"
#include "cluster/names.h"

namespace covol {

struct FileMap {
  std::string lun_id;
  std::uint64_t size_bytes = 0;
  std::vector<Extent> extents;
  std::uint64_t next_block = 0;  // Where to go on; zero at the end.
};

// A bounded number of extents, from `first_block` on. Leaves `lun_id` empty. Run it on the volume's
// loop.
Task<Result<FileMap>> map_file(Client& client, VolumePath path, std::uint64_t first_block);

}  // namespace covol
