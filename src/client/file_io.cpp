#include "client/file_io.h"

#include <algorithm>

#include "client/cached_read.h"

namespace covol {
namespace {

// How far some bytes on the LUN are from starting and ending on a boundary.
struct Margins {
  Margins(DiskOffset offset, std::size_t length_bytes, std::uint64_t unit)
      : before(raw(offset) % unit),
        after((unit - (raw(offset) + length_bytes) % unit) % unit),
        start{raw(offset) - before} {}
  [[nodiscard]] bool none() const { return before == 0 && after == 0; }

  std::size_t before;
  std::size_t after;
  DiskOffset start;
};

void mark_written(File& file, const std::vector<Extent>& extents) {
  for (const Extent& it : extents) {
    if (it.reserved) file.remap({it.file_block, it.disk_block, it.blocks});
  }
}

Error too_large() { return {Errc::kFileTooLarge, "the file would be too large"}; }

}  // namespace

Status FileIo::check_wanted(const Errand* errand) const {
  if (errand == nullptr || errand->is_wanted(link_.leadership().epoch)) return {};
  return Error{Errc::kStopped, "the node that asked has hung up"};
}

template <typename Span>
FileIo::Piece<Span> FileIo::piece_of(const Extent& extent, std::uint64_t offset, Span data) {
  const std::uint64_t extent_offset = extent.file_block * kBlockBytes;
  const Range bytes = Range{offset, offset + data.size()}.clipped_to(
      {extent_offset, extent.in_file().end * kBlockBytes});
  return {offset_of_block(extent.disk_block) + (bytes.begin - extent_offset),
          data.subspan(bytes.begin - offset, bytes.size())};
}

Task<Status> FileIo::read_piece(Piece<Scatter> piece) {
  const Margins margins(piece.offset, piece.data.size(), disk_.sector_bytes());
  if (margins.none()) co_return co_await disk_.read_into(piece.offset, piece.data);
  Bytes sectors(margins.before + piece.data.size() + margins.after);
  Status read = co_await disk_.read(margins.start, sectors);
  piece.data.assign(ByteView(sectors).subspan(margins.before, piece.data.size()));
  co_return read;
}

Task<Result<std::size_t>> FileIo::read(File& file, std::uint64_t offset, Scatter data,
                                       bool may_share) {
  if (data.empty() || offset >= kMaxFileBytes) co_return 0;
  const Result<Claims::Claim> pin =
      co_await files_.pin(file, op::Access::kRead, offset, data.size(), may_share);
  if (!pin.ok()) co_return pin.error();
  if (!caches() || data.is_guests() || !file.holds(op::Access::kRead, offset, data.size())) {
    co_return co_await read_pinned(file, offset, data);
  }
  const Fetch fetch = [&](std::uint64_t from, ByteSpan blocks) {
    return read_pinned(file, from, blocks);
  };
  co_return co_await read_through(cache_, link_.lease(), file, offset, data.buffer(), fetch,
                                  FetchedFrom::kLun);
}

Task<Result<std::size_t>> FileIo::read_pinned(File& file, std::uint64_t offset, Scatter data) {
  data = data.first(Range{offset, offset + data.size()}.clipped_to({0, file.size_bytes}).size());
  const Range blocks = data.empty() ? Range{} : blocks_of(offset, data.size());
  while (file.punches.overlap(blocks)) co_await file.changed.wait();
  const Claims::Claim claim(file.reads, blocks);

  std::vector<Task<Status>> reads;
  std::size_t hole = 0;
  for (const Extent& extent : file.extents.written(blocks)) {
    const Piece<Scatter> piece = piece_of(extent, offset, data);
    const std::size_t first = std::max(offset, extent.file_block * kBlockBytes) - offset;
    data.subspan(hole, first - hole).zero();
    hole = first + piece.data.size();
    reads.push_back(read_piece(piece));
  }
  data.subspan(hole, data.size() - hole).zero();
  // Holes and the end of the file, too, are known only under the lease.
  if (reads.empty()) reads.push_back(link_.lease().wait_until_open());
  const Status read = co_await run_all(loop_, std::move(reads));
  if (!read.ok()) co_return read.error();
  co_return data.size();
}

Task<Status> FileIo::overwrite_piece(Piece<Gather> piece) {
  const std::size_t sector = disk_.sector_bytes();
  const Margins margins(piece.offset, piece.data.size(), sector);
  if (margins.none()) co_return co_await disk_.write(piece.offset, {}, piece.data, {});

  const std::size_t length_bytes = margins.before + piece.data.size() + margins.after;
  Bytes edges(std::min(length_bytes, 2 * sector));
  const ByteSpan first = ByteSpan(edges).first(sector);
  const ByteSpan last = ByteSpan(edges).last(sector);
  Status status;
  if (length_bytes == edges.size()) {
    status = co_await disk_.read(margins.start, edges);
  } else {
    if (margins.before > 0) status = co_await disk_.read(margins.start, first);
    if (margins.after > 0 && status.ok()) {
      status = co_await disk_.read(margins.start + (length_bytes - sector), last);
    }
  }
  if (!status.ok()) co_return status;
  Task<Status> writing =
      disk_.write(margins.start, first.first(margins.before), piece.data, last.last(margins.after));
  co_return co_await writing;
}

// Fresh blocks are written whole, so that nothing of their former contents can be seen.
Task<Status> FileIo::fill_piece(Piece<Gather> piece) {
  const Margins margins(piece.offset, piece.data.size(), kBlockBytes);
  return disk_.write(margins.start, ByteView(kZeroBlock).first(margins.before), piece.data,
                     ByteView(kZeroBlock).first(margins.after));
}

// What the write leaves of its first and last block comes from the blocks that they replace.
Task<Status> FileIo::copy_piece(const File& file, Extent fresh, std::uint64_t offset, Gather data) {
  const Piece<Gather> piece = piece_of(fresh, offset, data);
  const Margins margins(piece.offset, piece.data.size(), kBlockBytes);
  if (margins.none()) co_return co_await disk_.write(piece.offset, {}, piece.data, {});

  const auto former_place = [&file](std::uint64_t block) {
    return offset_of_block(file.extents.within({block, block + 1}).at(0).disk_block);
  };
  Bytes edges(std::min<std::uint64_t>(fresh.blocks, 2) * kBlockBytes);
  const ByteSpan first = ByteSpan(edges).first(kBlockBytes);
  const ByteSpan last = ByteSpan(edges).last(kBlockBytes);
  std::vector<Task<Status>> reads;
  if (margins.before > 0 || fresh.blocks == 1) {
    reads.push_back(disk_.read(former_place(fresh.file_block), first));
  }
  if (margins.after > 0 && fresh.blocks > 1) {
    reads.push_back(disk_.read(former_place(fresh.in_file().end - 1), last));
  }
  Status read = co_await run_all(loop_, std::move(reads));
  if (!read.ok()) co_return read;
  Task<Status> writing =
      disk_.write(margins.start, first.first(margins.before), piece.data, last.last(margins.after));
  co_return co_await writing;
}

Task<Status> FileIo::place(const File& file, Range blocks, bool large_file,
                           std::vector<Extent>& placed) {
  while (!blocks.empty()) {
    const Result<Extent> next = co_await allocator_.allocate(file.inode, blocks, large_file);
    if (!next.ok()) co_return next.error();
    blocks.begin += next->blocks;
    if (!placed.empty() && placed.back().continues_with(*next)) {
      placed.back().blocks += next->blocks;
    } else {
      placed.push_back(*next);
    }
  }
  co_return Status{};
}

// The next commit lets go of the old blocks, after which another file may overwrite them.
Task<> FileIo::switch_to(File& file, Range blocks, const std::vector<Extent>& copies) {
  const Claims::Claim claim(file.punches, blocks);
  while (file.reads.overlap(blocks)) co_await file.changed.wait();
  for (const Extent& extent : copies) file.replace_from_pool(extent);
}

Task<Status> FileIo::write_claimed(File& file, std::uint64_t offset, Gather data) {
  const Range blocks = blocks_of(offset, data.size());
  const bool large_file = std::max(file.size_bytes, offset + data.size()) > kMiB;
  cache_.drop(file.inode, blocks);

  const std::vector<Range> to_copy = file.copy_on_write.ranges(blocks);
  std::vector<Extent> in_place;
  std::vector<Range> holes;
  for (Range rest : file.copy_on_write.gaps(blocks)) {
    for (const Extent& extent : file.extents.within(rest)) {
      if (extent.file_block > rest.begin) holes.push_back({rest.begin, extent.file_block});
      in_place.push_back(extent);
      rest.begin = extent.in_file().end;
    }
    if (!rest.empty()) holes.push_back(rest);
  }
  std::vector<Extent> fresh;
  std::vector<Extent> copies;
  Status status;
  for (const Range hole : holes) {
    if (status.ok()) status = co_await place(file, hole, large_file, fresh);
  }
  for (const Range shared : to_copy) {
    if (status.ok()) status = co_await place(file, shared, large_file, copies);
  }

  std::vector<Task<Status>> writes;
  for (const Extent& extent : in_place) {
    const Piece<Gather> piece = piece_of(extent, offset, data);
    writes.push_back(extent.reserved ? fill_piece(piece) : overwrite_piece(piece));
  }
  for (const Extent& extent : fresh) writes.push_back(fill_piece(piece_of(extent, offset, data)));
  for (const Extent& extent : copies) writes.push_back(copy_piece(file, extent, offset, data));
  if (status.ok()) status = co_await run_all(loop_, std::move(writes));
  if (!status.ok()) {
    for (const std::vector<Extent>* unused : {&fresh, &copies}) {
      for (const Extent& extent : *unused) allocator_.take_back(extent.on_disk());
    }
    co_return status;
  }
  if (!copies.empty()) co_await switch_to(file, blocks, copies);
  for (const Extent& extent : fresh) file.add_from_pool(extent);
  mark_written(file, in_place);
  co_return status;
}

Task<Result<bool>> FileIo::write_shared(Claims::Claim pin, File& file, std::uint64_t offset,
                                        Gather data) {
  const Claims::Claim held(std::move(pin));
  const Range blocks = blocks_of(offset, data.size());
  while (file.writes.overlap(blocks)) co_await file.changed.wait();
  if (!file.can_share(op::Access::kWrite, offset, data.size())) co_return false;
  const std::vector<Extent> mapped = file.extents.within(blocks);
  const Claims::Claim claim(file.writes, blocks);
  cache_.drop(file.inode, blocks);
  Status status;
  if (file.writable.overlaps(blocks)) status = co_await disk_.flush();
  if (!status.ok()) co_return status.error();
  std::vector<Task<Status>> writes;
  for (const Extent& extent : mapped) {
    const Piece<Gather> piece = piece_of(extent, offset, data);
    writes.push_back(disk_.write_shared(piece.offset, piece.data));
  }
  status = co_await run_all(loop_, std::move(writes));
  if (!status.ok()) co_return status.error();
  mark_written(file, mapped);
  file.note_change(0, loop_);
  co_return true;
}

Task<Status> FileIo::clean_tail(File& file) {
  while (!file.tail_is_clean) {
    const std::uint64_t end = file.size_bytes;
    const Range block = blocks_of(end, 0);  // Empty if the file ends with its block.
    if (file.writes.overlap(block)) {
      co_await file.changed.wait();
      continue;
    }
    if (!file.extents.written(block).empty()) {
      const Claims::Claim claim(file.writes, block);
      Status zeroed =
          co_await write_claimed(file, end, ByteView(kZeroBlock).subspan(end % kBlockBytes));
      if (!zeroed.ok()) co_return zeroed;
      // So that it is flushed before the grant goes, even if nothing more is written.
      file.note_change(end, loop_);
    }
    // Unless a write that began before the tail became unclean has moved the end.
    file.tail_is_clean = file.size_bytes == end;
  }
  co_return Status{};
}

Task<Status> FileIo::write_pinned(File& file, std::uint64_t offset, Gather data,
                                  const Errand* errand, std::optional<CallId> append) {
  const std::uint64_t end = offset + data.size();
  const Range blocks = blocks_of(offset, data.size());
  while (file.writes.overlap(blocks) || (end > file.size_bytes && !file.tail_is_clean)) {
    if (file.writes.overlap(blocks)) {
      co_await file.changed.wait();
      continue;
    }
    Status cleaned = co_await clean_tail(file);
    if (!cleaned.ok()) co_return cleaned;
  }
  if (const Status wanted = check_wanted(errand); !wanted.ok()) co_return wanted.error();
  const Claims::Claim claim(file.writes, blocks);
  Status written = co_await write_claimed(file, offset, data);
  if (!written.ok()) {
    if (end > file.size_bytes) file.tail_is_clean = false;
    co_return written;
  }
  if (append && errand != nullptr) file.add_receipt(errand->receipt, offset);
  if (append && file.journal != nullptr) file.journal->add_call({*append, link_.incarnation()});
  file.note_change(end, loop_);
  co_return written;
}

// With the tail held, an earlier copy of the append is committed, or was made here.
Task<Result<std::optional<std::uint64_t>>> FileIo::find_receipt(const File& file,
                                                                op::Receipt wanted) {
  for (const op::Receipt& it : file.receipts) {
    if (it.sender == wanted.sender && it.request == wanted.request)
      co_return std::optional(it.offset);
  }
  const op::FindReceipt request{wanted.sender, wanted.request};
  co_return co_await link_.call(request);
}

Task<Result<std::uint64_t>> FileIo::write(File& file, std::optional<std::uint64_t> offset,
                                          Gather data, const Errand* errand, bool may_share,
                                          CallId id) {
  if (file.copy_on_write.empty()) return write_once(file, offset, data, errand, may_share, id);
  return write_reviewing(file, offset, data, errand, may_share, id);
}

// A snapshot may have been deleted to make room for this very write.
Task<Result<std::uint64_t>> FileIo::write_reviewing(File& file, std::optional<std::uint64_t> offset,
                                                    Gather data, const Errand* errand,
                                                    bool may_share, CallId id) {
  Result<std::uint64_t> written = co_await write_once(file, offset, data, errand, may_share, id);
  if (!written.is(Errc::kNoSpace)) co_return written;
  co_await files_.review(file, offset.value_or(file.size_bytes) / kBlockBytes);
  co_return co_await write_once(file, offset, data, errand, may_share, id);
}

Task<Result<std::uint64_t>> FileIo::write_once(File& file, std::optional<std::uint64_t> offset,
                                               Gather data, const Errand* errand, bool may_share,
                                               CallId id) {
  if (offset && (*offset > kMaxFileBytes || data.size() > kMaxFileBytes - *offset)) {
    co_return too_large();
  }
  if (data.empty()) co_return offset.value_or(0);
  Mutex::Permit append_turn;
  if (!offset) append_turn = co_await file.append_turn.acquire();
  const std::uint64_t at = offset.value_or(kMaxFileBytes);
  may_share = may_share && offset && (at | data.size()) % disk_.sector_bytes() == 0;
  Result<Claims::Claim> pin =
      co_await files_.pin(file, op::Access::kWrite, at, data.size(), may_share);
  if (!pin.ok()) co_return pin.error();
  if (!file.holds(op::Access::kWrite, at, data.size())) {
    const Result<bool> shared = co_await write_shared(std::move(*pin), file, at, data);
    if (!shared.ok()) co_return shared.error();
    if (*shared) co_return at;
    co_return co_await write(file, offset, data);
  }
  if (errand != nullptr && !offset) {
    const Result<std::optional<std::uint64_t>> made = co_await find_receipt(file, errand->receipt);
    if (!made.ok()) co_return made.error();
    if (const std::optional<std::uint64_t> earlier = *made) co_return *earlier;
  }
  const std::uint64_t start = offset.value_or(file.size_bytes);
  if (start + data.size() > kMaxFileBytes) co_return too_large();
  const std::optional<CallId> append = offset ? std::nullopt : std::optional(id);
  Status written = co_await write_pinned(file, start, data, errand, append);
  if (written.ok()) written = co_await files_.announce_size(file);
  if (!written.ok()) co_return written.error();
  co_return start;
}

Task<Result<bool>> FileIo::grow(File& file, std::uint64_t size_bytes, const Errand* errand) {
  if (size_bytes > kMaxFileBytes) co_return too_large();
  const Result<Claims::Claim> pin = co_await files_.pin(file, op::Access::kWrite, kMaxFileBytes, 1);
  if (!pin.ok()) co_return pin.error();
  if (file.size_bytes >= size_bytes) co_return false;
  const Status cleaned = co_await clean_tail(file);
  if (!cleaned.ok()) co_return cleaned.error();
  if (const Status wanted = check_wanted(errand); !wanted.ok()) co_return wanted.error();
  file.note_change(size_bytes, loop_);
  const Status announced = co_await files_.announce_size(file);
  if (!announced.ok()) co_return announced.error();
  co_return true;
}

}  // namespace covol
