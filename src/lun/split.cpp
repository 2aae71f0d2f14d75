#include "lun/split.h"

#include <algorithm>

#include "base/invariant.h"

namespace covol {

std::size_t total_bytes(std::span<const ByteView> parts) {
  std::size_t total = 0;
  for (const ByteView part : parts) total += part.size();
  return total;
}

std::vector<std::vector<ByteView>> split_write(std::span<const ByteView> parts,
                                               std::size_t sector_bytes, std::size_t max_bytes) {
  std::vector<ByteView> left;
  for (const ByteView part : parts) {
    if (!part.empty()) left.push_back(part);
  }
  std::vector<std::vector<ByteView>> pieces;
  for (std::span<ByteView> rest = left; !rest.empty();) {
    const std::size_t reach = total_bytes(rest.first(std::min(rest.size(), kMaxPartsPerCommand)));
    std::size_t wanted = round_down(std::min(reach, max_bytes), sector_bytes);
    INVARIANT(wanted > 0);
    std::vector<ByteView>& piece = pieces.emplace_back();
    while (wanted > 0) {
      const std::size_t taken = std::min(wanted, rest.front().size());
      piece.push_back(rest.front().first(taken));
      wanted -= taken;
      rest.front() = rest.front().subspan(taken);
      if (rest.front().empty()) rest = rest.subspan(1);
    }
  }
  return pieces;
}

}  // namespace covol
