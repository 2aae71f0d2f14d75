// Reads and writes of file data, straight to the LUN, at any alignment.
#pragma once

#include "client/file_table.h"
#include "protocol/file_server.h"

namespace covol {

class FileIo {
 public:
  FileIo(Loop& loop, Link& link, LeasedDisk& disk, FileTable& files, Allocator& allocator)
      : loop_(loop), link_(link), disk_(disk), files_(files), allocator_(allocator) {}

  Task<Result<std::size_t>> read(File& file, std::uint64_t offset, ByteSpan data);
  // These two may be another node's errand. Then they fail with kStopped if it is no longer wanted,
  // and an append is made once, however often it is asked for.
  //
  // Without an offset, at the end of the file. Returns the offset.
  Task<Result<std::uint64_t>> write(File& file, std::optional<std::uint64_t> offset, ByteView data,
                                    const Errand* errand = nullptr);
  // False, with nothing changed, if the file is that long already.
  Task<Result<bool>> grow(File& file, std::uint64_t size_bytes, const Errand* errand = nullptr);

 private:
  // A stretch of a request that is consecutive on the LUN.
  template <typename Span>
  struct Piece {
    DiskOffset offset{};
    Span data;
  };
  template <typename Span>
  static Piece<Span> piece_of(const Extent& extent, std::uint64_t offset, Span data);

  Task<Status> read_piece(Piece<ByteSpan> piece);
  Task<Status> overwrite_piece(Piece<ByteView> piece);
  Task<Status> fill_piece(Piece<ByteView> piece);
  // These need a pin. Only one of them at a time works on a block.
  Task<Status> write_pinned(File& file, std::uint64_t offset, ByteView data, const Errand* errand);
  Task<Status> write_claimed(File& file, std::uint64_t offset, ByteView data);
  Task<Status> clean_tail(File& file);
  Task<Result<std::optional<std::uint64_t>>> find_receipt(const File& file, op::Receipt wanted);

  Loop& loop_;
  Link& link_;
  LeasedDisk& disk_;
  FileTable& files_;
  Allocator& allocator_;
};

}  // namespace covol
