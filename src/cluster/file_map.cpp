#include "cluster/file_map.h"

#include <fmt/core.h>

#include "base/text.h"

namespace covol {
namespace {

constexpr std::size_t kExtentsPerAnswer = 20'000;

Task<Result<Attributes>> find_file(Client& client, const VolumePath& path) {
  std::string walked = path.volume;
  const auto refuse = [&walked](Errc code, std::string_view why) {
    return Error{code, fmt::format("{} {}", printable(walked), why)};
  };
  Attributes found{.inode = kRootInode, .mode = kTypeDirectory};
  for (const std::string& name : path.components) {
    if (!found.is(kTypeDirectory)) co_return refuse(Errc::kNotDirectory, "is not a folder");
    walked += "/" + name;
    const Result<Attributes> next = co_await client.lookup(found.inode, name);
    if (next.is(Errc::kNotFound)) co_return refuse(Errc::kNotFound, "does not exist");
    if (!next.ok()) co_return next.error().within(printable(walked));
    found = *next;
    if (found.is(kTypeSymlink)) {
      co_return refuse(Errc::kInvalidArgument,
                       "is a symbolic link; give the path that it leads to");
    }
  }
  if (!found.is(kTypeRegular)) {
    co_return refuse(Errc::kInvalidArgument, "is not a regular file; only those have a map");
  }
  co_return found;
}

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
