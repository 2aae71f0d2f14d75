// The catalog's two files, as SQLite needs them, on segments of the LUN. Every call but the
// constructors blocks, and must come from a job of the worker.
#pragma once

#include <map>
#include <vector>

#include "base/range_set.h"
#include "lun/disk.h"
#include "runtime/loop.h"

namespace covol {

// The end of each page of the database is left to us, for a checksum.
inline constexpr std::size_t kPageChecksumBytes = 8;
void stamp_page(ByteSpan page, std::uint64_t index);

// Writes stay in memory until sync(), which sends them side by side and flushes.
class CatalogFile {
 public:
  CatalogFile(Loop& loop, Worker& worker, Disk& disk) : loop_(loop), worker_(worker), disk_(disk) {}
  virtual ~CatalogFile() = default;

  void set_segments(const std::vector<Range>& segments);
  [[nodiscard]] std::uint64_t size_bytes() const { return blocks_ * kBlockBytes; }

  // Within size_bytes().
  virtual Status read(std::uint64_t offset, ByteSpan data) = 0;
  virtual Status write(std::uint64_t offset, ByteView data) = 0;
  virtual Status sync() = 0;

 protected:
  struct Run {
    std::uint64_t first_block;
    ByteView data;
  };
  Status read_blocks(std::uint64_t first_block, ByteSpan data);
  Status write_and_flush(const std::vector<Run>& runs);

 private:
  // Where the bytes from `block` on lie, as far as they are consecutive on the LUN.
  [[nodiscard]] std::pair<DiskOffset, std::size_t> locate(std::uint64_t block,
                                                          std::size_t bytes) const;
  Status block_on(std::vector<Task<Status>> tasks);

  Loop& loop_;
  Worker& worker_;
  Disk& disk_;
  std::map<std::uint64_t, Range> segments_;  // By their first block in the file.
  std::uint64_t blocks_ = 0;
};

// The database: whole pages, each with a checksum.
class PageFile final : public CatalogFile {
 public:
  using CatalogFile::CatalogFile;

  Status read(std::uint64_t offset, ByteSpan data) override;
  Status write(std::uint64_t offset, ByteView data) override;
  Status sync() override;

 private:
  Status read_page(std::uint64_t index, ByteSpan page);

  std::map<std::uint64_t, Bytes> unsynced_;
};

// The write-ahead log. Its frames are not aligned and carry their own checksums. The part in use is
// kept in memory, so that it is written in whole blocks and read from the LUN only in recovery.
class LogFile final : public CatalogFile {
 public:
  using CatalogFile::CatalogFile;

  Status read(std::uint64_t offset, ByteSpan data) override;
  Status write(std::uint64_t offset, ByteView data) override;
  Status sync() override;

 private:
  Bytes image_;  // The start of the file, in whole blocks.
  RangeSet unsynced_;
};

}  // namespace covol
