#include "protocol/operations.h"

namespace covol::op {

bool can_share(Access access, Range bytes, std::uint64_t size_bytes,
               const std::vector<Extent>& extents) {
  if (bytes.empty() || bytes.end > size_bytes) return false;
  std::uint64_t mapped_bytes = 0;
  for (const Extent& extent : extents) {
    const Range part =
        bytes.clipped_to({extent.file_block * kBlockBytes, extent.in_file().end * kBlockBytes});
    const bool whole = part.begin % kBlockBytes == 0 && part.end % kBlockBytes == 0;
    if (extent.reserved && (access == Access::kRead || !whole)) return false;
    mapped_bytes += part.size();
  }
  return access == Access::kRead || mapped_bytes == bytes.size();
}

}  // namespace covol::op
