#include "catalog/files.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/checksum.h"
#include "base/codec.h"
#include "runtime/sync.h"

namespace covol {
namespace {

constexpr std::size_t kLogReadAheadBytes = 256 * kKiB;

// Seeded with the index, so that a page in the wrong place fails too.
Bytes page_checksum(ByteView page, std::uint64_t index) {
  return encode(checksum(page.first(kBlockBytes - kPageChecksumBytes), index));
}

Task<> store_outcome(Task<Status> task, Status& outcome) { outcome = co_await task; }

}  // namespace

void stamp_page(ByteSpan page, std::uint64_t index) {
  std::ranges::copy(page_checksum(page, index), page.last(kPageChecksumBytes).begin());
}

void CatalogFile::set_segments(const std::vector<Range>& segments) {
  segments_.clear();
  blocks_ = 0;
  for (const Range segment : segments) {
    segments_.emplace(blocks_, segment);
    blocks_ += segment.size();
  }
}

std::pair<DiskOffset, std::size_t> CatalogFile::locate(std::uint64_t block,
                                                       std::size_t bytes) const {
  INVARIANT(block < blocks_);
  const auto& [first, segment] = *std::prev(segments_.upper_bound(block));
  const std::uint64_t disk_block = segment.begin + (block - first);
  return {offset_of_block(disk_block),
          std::min<std::uint64_t>(bytes, (segment.end - disk_block) * kBlockBytes)};
}

Status CatalogFile::block_on(std::vector<Task<Status>> tasks) {
  Status outcome;
  worker_.block_on(store_outcome(run_all(loop_, std::move(tasks)), outcome));
  return outcome;
}

Status CatalogFile::read_blocks(std::uint64_t first_block, ByteSpan data) {
  std::vector<Task<Status>> reads;
  for (std::size_t done = 0; done < data.size();) {
    const auto [offset, bytes] = locate(first_block + done / kBlockBytes, data.size() - done);
    reads.push_back(disk_.read(offset, data.subspan(done, bytes)));
    done += bytes;
  }
  return block_on(std::move(reads));
}

Status CatalogFile::write_and_flush(const std::vector<Run>& runs) {
  std::vector<Task<Status>> writes;
  for (const auto& [first_block, data] : runs) {
    for (std::size_t done = 0; done < data.size();) {
      const auto [offset, bytes] = locate(first_block + done / kBlockBytes, data.size() - done);
      writes.push_back(disk_.write(offset, data.subspan(done, bytes)));
      done += bytes;
    }
  }
  Status outcome;
  const auto write_then_flush = [&]() -> Task<> {
    outcome = co_await run_all(loop_, std::move(writes));
    if (outcome.ok()) outcome = co_await disk_.flush();
  };
  worker_.block_on(write_then_flush());
  return outcome;
}

Status PageFile::read_page(std::uint64_t index, ByteSpan page) {
  if (const auto held = unsynced_.find(index); held != unsynced_.end()) {
    std::ranges::copy(held->second, page.begin());
    return {};
  }
  if (Status read = read_blocks(index, page); !read.ok()) return read;
  if (std::ranges::equal(page.last(kPageChecksumBytes), page_checksum(page, index))) return {};
  return Error{Errc::kCorrupt, fmt::format("page {} of the catalog fails its checksum", index + 1)};
}

Status PageFile::read(std::uint64_t offset, ByteSpan data) {
  if (data.size() == kBlockBytes && offset % kBlockBytes == 0) {
    return read_page(offset / kBlockBytes, data);
  }
  // From version 3.45, SQLite reads the parts of a long value past its cache.
  const std::size_t within = offset % kBlockBytes;
  if (within + data.size() > kBlockBytes) {
    return Error{Errc::kCorrupt, "the catalog has an unexpected page size"};
  }
  Bytes page(kBlockBytes);
  Status read = read_page(offset / kBlockBytes, page);
  // SQLite glances at the header before it recovers the log, which mends a torn first page.
  if (read.is(Errc::kCorrupt) && offset < kBlockBytes) {
    std::ranges::fill(page, std::byte{0});
    read = {};
  }
  std::ranges::copy(ByteView(page).subspan(within, data.size()), data.begin());
  return read;
}

Status PageFile::write(std::uint64_t offset, ByteView data) {
  if (data.size() != kBlockBytes || offset % kBlockBytes != 0) {
    return Error{Errc::kCorrupt, "the catalog has an unexpected page size"};
  }
  Bytes& page = unsynced_[offset / kBlockBytes];
  page.assign(data.begin(), data.end());
  stamp_page(page, offset / kBlockBytes);
  return {};
}

Status PageFile::sync() {
  // Neighbouring pages travel in one command.
  Bytes joined(unsynced_.size() * kBlockBytes);
  std::vector<Run> runs;
  auto next = joined.begin();
  for (const auto& [index, page] : unsynced_) {
    if (runs.empty() || runs.back().first_block + runs.back().data.size() / kBlockBytes != index) {
      runs.push_back({index, ByteView(next, next)});
    }
    next = std::ranges::copy(page, next).out;
    runs.back().data = {runs.back().data.data(), runs.back().data.size() + kBlockBytes};
  }
  unsynced_.clear();
  return write_and_flush(runs);
}

Status LogFile::read(std::uint64_t offset, ByteSpan data) {
  // So large a block comes straight from the system, and goes back when the catalog is closed. Only
  // the pages that are used take memory.
  image_.reserve(size_bytes());
  const std::size_t loaded = image_.size();
  if (offset + data.size() > loaded) {
    image_.resize(std::min(size_bytes(), round_up(offset + data.size(), kLogReadAheadBytes)));
    Status read = read_blocks(loaded / kBlockBytes, ByteSpan(image_).subspan(loaded));
    if (!read.ok()) return read;
  }
  std::copy_n(image_.data() + offset, data.size(), data.data());
  return {};
}

Status LogFile::write(std::uint64_t offset, ByteView data) {
  // The log is written in order, so what lies beyond the image is of no use and need not be read.
  const Range blocks{offset / kBlockBytes, blocks_for(offset + data.size())};
  image_.resize(std::max<std::size_t>(image_.size(), blocks.end * kBlockBytes));
  std::copy_n(data.data(), data.size(), image_.data() + offset);
  unsynced_.add(blocks);
  return {};
}

Status LogFile::sync() {
  std::vector<Run> runs;
  for (const Range blocks : unsynced_.ranges()) {
    runs.push_back({blocks.begin, ByteView(image_).subspan(blocks.begin * kBlockBytes,
                                                           blocks.size() * kBlockBytes)});
  }
  unsynced_.clear();
  return write_and_flush(runs);
}

}  // namespace covol
