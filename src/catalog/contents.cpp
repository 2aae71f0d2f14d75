#include "catalog/contents.h"

#include "catalog/inodes.h"
#include "catalog/space.h"
#include "catalog/xattrs.h"

namespace covol::contents {
namespace {

constexpr std::size_t kMaxExtentsPerStep = 512;

// The last extent that begins before `block`.
std::optional<Extent> extent_before(Transaction& txn, InodeId inode, std::uint64_t block) {
  Extent it;
  Rows row = txn.db.query(
      "SELECT file_block, disk_block, blocks, reserved FROM extents WHERE inode = ? AND file_block "
      "< ?"
      " ORDER BY file_block DESC LIMIT 1",
      inode, block);
  if (!row.next(it.file_block, it.disk_block, it.blocks, it.reserved)) return std::nullopt;
  return it;
}

void insert_extent(Transaction& txn, InodeId inode, const Extent& extent) {
  txn.db.execute("INSERT INTO extents VALUES (?, ?, ?, ?, ?)", inode, extent.file_block,
                 extent.disk_block, extent.blocks, extent.reserved);
  if (extent.reserved) txn.counters.reserved_blocks += extent.blocks;
}

void delete_extent(Transaction& txn, InodeId inode, const Extent& extent) {
  txn.db.execute("DELETE FROM extents WHERE inode = ? AND file_block = ?", inode,
                 extent.file_block);
  if (extent.reserved) txn.counters.reserved_blocks -= extent.blocks;
}

// Takes the last mapped part of `window` out of the file, and returns it.
std::optional<Extent> cut_last(Transaction& txn, Attributes& file, Range window) {
  const std::optional<Extent> last = extent_before(txn, file.inode, window.end);
  if (!last || !last->in_file().overlaps(window)) return std::nullopt;
  delete_extent(txn, file.inode, *last);
  for (const Range side : {Range{0, window.begin}, Range::from(window.end)}) {
    if (last->in_file().overlaps(side)) insert_extent(txn, file.inode, last->clipped_to(side));
  }
  const Extent cut = last->clipped_to(window);
  file.blocks -= cut.blocks;
  return cut;
}

void fill_hole(Transaction& txn, Attributes& file, Extent extent) {
  file.blocks += extent.blocks;
  const std::uint64_t end = extent.in_file().end;
  const std::optional<Extent> before = extent_before(txn, file.inode, end);
  const std::optional<Extent> after = extent_before(txn, file.inode, end + 1);
  if (after && extent.continues_with(*after)) {
    delete_extent(txn, file.inode, *after);
    extent.blocks += after->blocks;
  }
  if (before && before->continues_with(extent)) {
    delete_extent(txn, file.inode, *before);
    extent = {before->file_block, before->disk_block, before->blocks + extent.blocks,
              extent.reserved};
  }
  insert_extent(txn, file.inode, extent);
}

Status replace(Transaction& txn, Incarnation writer, Attributes& file, const Extent& extent) {
  RangeSet fresh;
  fresh.add(extent.on_disk());
  while (const std::optional<Extent> old = cut_last(txn, file, extent.in_file())) {
    if (extent.clipped_to(old->in_file()).disk_block == old->disk_block) {
      fresh.remove(old->on_disk());
    } else {
      space::discard(txn, old->on_disk());
    }
  }
  for (const Range blocks : fresh.ranges()) {
    if (Status taken = space::take_from_pool(txn, writer, blocks); !taken.ok()) return taken;
  }
  fill_hole(txn, file, extent);
  return {};
}

// Frees blocks from `first_block` on, last ones first. True when there are no more.
bool free_from(Transaction& txn, Attributes& file, std::uint64_t first_block) {
  for (std::size_t step = 0; step < kMaxExtentsPerStep; ++step) {
    const std::optional<Extent> cut = cut_last(txn, file, Range::from(first_block));
    if (!cut) return true;
    space::discard(txn, cut->on_disk());
  }
  return false;
}

void unlist(Transaction& txn, InodeId inode) {
  txn.db.execute("DELETE FROM untrimmed WHERE inode = ?", inode);
}

}  // namespace

std::vector<Extent> extents(Transaction& txn, InodeId inode, Range window, std::size_t limit) {
  std::vector<Extent> found;
  if (window.empty()) return found;
  const std::optional<Extent> first = extent_before(txn, inode, window.begin);
  if (first && first->in_file().overlaps(window)) found.push_back(first->clipped_to(window));
  Rows rows = txn.db.query(
      "SELECT file_block, disk_block, blocks, reserved FROM extents"
      " WHERE inode = ? AND file_block >= ? AND file_block < ? ORDER BY file_block",
      inode, window.begin, window.end);
  for (Extent it;
       found.size() < limit && rows.next(it.file_block, it.disk_block, it.blocks, it.reserved);) {
    found.push_back(it.clipped_to(window));
  }
  return found;
}

std::uint64_t mapped_blocks(Transaction& txn, InodeId inode, Range window) {
  const std::optional<Extent> first = extent_before(txn, inode, window.begin);
  return (first ? first->in_file().clipped_to(window).size() : 0) +
         txn.db.number(
             "SELECT sum(min(blocks, ?3 - file_block)) FROM extents"
             " WHERE inode = ?1 AND file_block >= ?2 AND file_block < ?3",
             inode, window.begin, window.end);
}

Status commit(Transaction& txn, Incarnation writer, InodeId inode, const std::vector<Extent>& added,
              std::uint64_t size_bytes, std::optional<FileTime> modified,
              const std::vector<Range>& holes) {
  Result<Attributes> file = inodes::get_regular(txn, inode);
  if (!file.ok()) return file.error();
  if (size_bytes > kMaxFileBytes) return Error{Errc::kProtocol, "a node made a file too large"};
  file->size_bytes = std::max(file->size_bytes, size_bytes);
  for (const Range hole : holes) {
    while (const std::optional<Extent> cut = cut_last(txn, *file, hole.clipped_to(Range::all()))) {
      space::discard(txn, cut->on_disk());
    }
  }
  for (const Extent& extent : added) {
    const std::uint64_t limit = blocks_for(extent.reserved ? kMaxFileBytes : file->size_bytes);
    if (extent.in_file().empty() || extent.on_disk().empty() || extent.in_file().end > limit ||
        extent.on_disk().end > txn.counters.total_blocks) {
      return Error{Errc::kProtocol, "a node mapped blocks outside a file or the volume"};
    }
    if (Status put = replace(txn, writer, *file, extent); !put.ok()) return put;
  }
  if (modified) {
    file->modified = *modified;
    file->changed = std::max(file->changed, *modified);
  }
  inodes::put(txn, *file);
  return {};
}

Result<Attributes> change_attributes(Transaction& txn, InodeId inode,
                                     const AttributeChange& change) {
  Result<Attributes> file =
      change.size_bytes ? inodes::get_regular(txn, inode) : inodes::get(txn, inode);
  if (!file.ok()) return file;
  if (change.size_bytes) {
    if (*change.size_bytes > file->size_bytes) return Error{Errc::kConflict, "the file has shrunk"};
    file->size_bytes = *change.size_bytes;
    file->modified = txn.now;
    free_from(txn, *file, blocks_for(file->size_bytes));
    if (needs_trim(txn, *file)) txn.db.execute("REPLACE INTO untrimmed VALUES (?, 1)", inode);
  }
  if (change.permissions) {
    file->mode = (file->mode & kTypeBits) | (*change.permissions & kPermissionBits);
    xattrs::follow_mode(txn, *file);
  }
  file->uid = change.uid.value_or(file->uid);
  file->gid = change.gid.value_or(file->gid);
  file->accessed = change.accessed.value_or(file->accessed);
  file->modified = change.modified.value_or(file->modified);
  file->changed = txn.now;
  inodes::put(txn, *file);
  return file;
}

void schedule_destruction(Transaction& txn, InodeId inode) {
  txn.db.execute("INSERT OR IGNORE INTO untrimmed VALUES (?, 0)", inode);
}

std::vector<Untrimmed> untrimmed(Transaction& txn, InodeId after, std::size_t limit) {
  std::vector<Untrimmed> found;
  Rows rows = txn.db.query(
      "SELECT inode, links = 0, cut FROM untrimmed CROSS JOIN inodes ON id = inode WHERE inode > ?"
      " ORDER BY inode LIMIT ?",
      after, limit);
  for (Untrimmed it; rows.next(it.inode, it.deleted, it.cut);) found.push_back(it);
  return found;
}

bool needs_trim(Transaction& txn, const Attributes& file) {
  return !extents(txn, file.inode, Range::from(blocks_for(file.size_bytes)), 1).empty();
}

bool trim(Transaction& txn, InodeId inode) {
  Result<Attributes> file = inodes::get(txn, inode);
  if (!file.ok()) return true;
  const std::uint64_t blocks_before = file->blocks;
  const bool done = free_from(txn, *file, blocks_for(file->size_bytes));
  if (file->blocks != blocks_before) inodes::put(txn, *file);
  if (done) unlist(txn, inode);
  if (done && file->links == 0) schedule_destruction(txn, inode);
  return done;
}

bool destroy(Transaction& txn, InodeId inode) {
  Result<Attributes> file = inodes::get(txn, inode);
  if (!file.ok()) return true;
  INVARIANT(file->links == 0);
  if (!free_from(txn, *file, 0)) {
    // Whoever still finds it by its number must not take the freed part for holes.
    file->size_bytes = 0;
    inodes::put(txn, *file);
    return false;
  }
  inodes::erase(txn, inode);
  unlist(txn, inode);
  return true;
}

}  // namespace covol::contents
