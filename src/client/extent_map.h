// Where a file's blocks are on the LUN. Extents that continue each other are merged.
#pragma once

#include <map>
#include <vector>

#include "format/file_types.h"

namespace covol {

class ExtentMap {
 public:
  // Its blocks must be holes.
  void add(Extent extent);
  void remove(Range blocks);
  // The mapped parts of `window`, in order; the first `limit` of them.
  [[nodiscard]] std::vector<Extent> within(Range window, std::size_t limit = SIZE_MAX) const;
  // The same, without the reserved ones.
  [[nodiscard]] std::vector<Extent> written(Range window) const;

 private:
  std::map<std::uint64_t, Extent> extents_;  // By the file block at which they end.
};

}  // namespace covol
