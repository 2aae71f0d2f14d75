// The workload's operations on space, shared blocks and extended attributes.
#include <algorithm>

#include "sim/workload.h"
#include "support/catch.h"

namespace covol::test {

Status Workload::change_space() {
  const Handle handle = use_any_handle();
  SpaceChange change{static_cast<SpaceChange::Kind>(dice_.below(3)), any_offset(handle.file)};
  change.length_bytes = dice_.one_in(4) ? 32 * kBlockBytes : any_length();
  change.keep_size = dice_.one_in(2);
  const std::uint64_t size = model_.nodes[handle.file].data.size();
  const Range bytes{change.offset, change.offset + change.length_bytes};
  const Range zeroed = bytes.clipped_to({0, size});
  if (change.kind != SpaceChange::Kind::kReserve && !zeroed.empty()) {
    model_.write(handle.file, zeroed.begin, Bytes(zeroed.size()));
  }
  if (!change.keep_size && bytes.end > size)
    model_.write(handle.file, size, Bytes(bytes.end - size));
  return expect({}, cluster_.run(client().change_space(handle.id, change)));
}

Status Workload::survey() {
  const Handle handle = use_any_handle();
  const ByteView file = model_.nodes[handle.file].data;
  for (std::uint64_t at = any_offset(handle.file);;) {
    const auto found = cluster_.run(client().stretches(handle.id, at, kMaxFileBytes));
    if (!found.ok()) return expect({}, found.error());
    REQUIRE(found->empty() == (at >= file.size()));
    if (found->empty()) return {};
    for (const Stretch& stretch : *found) {
      const std::uint64_t end = at + stretch.length_bytes;
      REQUIRE((end == file.size() || (end < file.size() && end % kBlockBytes == 0)));
      const ByteView bytes = file.subspan(at, stretch.length_bytes);
      REQUIRE((stretch.kind == Stretch::Kind::kData ||
               std::ranges::count(bytes, std::byte{0}) == std::ssize(bytes)));
      at = end;
    }
  }
}

// Every handle of one file in turn, often enough for their nodes to begin sharing it.
Status Workload::contend() {
  const Model::Id file = use_any_handle().file;
  std::vector<Handle> rivals = handles_;
  std::erase_if(rivals, [file](const Handle& it) { return it.file != file; });
  const std::uint64_t blocks =
      std::min<std::uint64_t>(model_.nodes[file].data.size() / kBlockBytes, 6);
  for (std::size_t turn = 0; turn < 48 && blocks > 0 && rivals.size() > 1; ++turn) {
    const Handle& handle = rivals[turn % rivals.size()];
    node_ = handle.node;
    if (!cluster_.is_running(node_)) break;
    const std::size_t bytes = dice_.one_in(8) ? 512 : kBlockBytes;
    const std::uint64_t offset = round_down(dice_.below(blocks * kBlockBytes), bytes);
    Status status;
    if (dice_.one_in(4)) {
      status = check_read(handle, offset, bytes);
    } else {
      const Bytes data = any_data(bytes);
      model_.write(file, offset, data);
      status = expect({}, cluster_.run(client().write(handle.id, offset, data)));
    }
    if (!status.ok()) return status;
    before_step_ = model_;
  }
  return {};
}

Status Workload::change_xattr() {
  const Model::Id id = any_file().value_or(0);
  std::map<std::string, Bytes>& xattrs = model_.nodes[id].xattrs;
  const auto seen = cluster_.run(client().xattrs(inodes_[id]));
  if (!seen.ok()) return expect({}, seen.error());
  REQUIRE(seen->size() == xattrs.size());
  for (const Xattr& it : *seen) REQUIRE(it.value == xattrs.at(it.name));

  XattrChange change{dice_.one_in(2) ? "user.a" : "user.b"};
  if (dice_.one_in(3)) {
    xattrs.erase(change.name);
  } else {
    change.value = xattrs[change.name] = any_data(dice_.below(20));
  }
  node_ = dice_.below(cluster_.size());
  if (!cluster_.is_running(node_)) return Error{Errc::kStopped, "the node is down"};
  return expect({}, cluster_.run(client().change_xattr(inodes_[id], change)));
}

}  // namespace covol::test
