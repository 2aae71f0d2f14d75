#include "cluster/file_map.h"

#include "cluster/find_file.h"

namespace covol {
namespace {

constexpr std::size_t kExtentsPerAnswer = 20'000;

}  // namespace

Task<Result<FileMap>> map_file(Client& client, VolumePath path, std::uint64_t first_block) {
  const Result<Attributes> file = co_await find_file(client, path);
  if (!file.ok()) co_return file.error();
  FileMap map;
  map.size_bytes = file->size_bytes;
  Range rest{first_block, blocks_for(kMaxFileBytes)};
  while (map.extents.size() < kExtentsPerAnswer) {
    const Result<std::vector<Extent>> batch = co_await client.extents(file->inode, rest.begin);
    if (!batch.ok()) co_return batch.error();
    if (batch->empty()) co_return map;
    for (const Extent& whole : *batch) {
      const Extent extent = whole.clipped_to(rest);
      if (!map.extents.empty() && map.extents.back().continues_with(extent)) {
        map.extents.back().blocks += extent.blocks;
      } else {
        map.extents.push_back(extent);
      }
      rest.begin = extent.in_file().end;
    }
  }
  map.next_block = rest.begin;
  co_return map;
}

}  // namespace covol
