// Reads and writes of file data, straight to the LUN, at any alignment.
#pragma once

#include <array>

#include "client/file_table.h"
#include "protocol/file_server.h"

namespace covol {

inline constexpr std::array<std::byte, kBlockBytes> kZeroBlock{};

class FileIo {
 public:
  FileIo(Loop& loop, Link& link, LeasedDisk& disk, FileTable& files, Allocator& allocator,
         ReadCache& cache)
      : loop_(loop),
        link_(link),
        disk_(disk),
        files_(files),
        allocator_(allocator),
        cache_(cache) {}

  [[nodiscard]] bool caches() const { return cache_.enabled(); }
  // `may_share`: nothing above caches this, so a shared grant will do.
  Task<Result<std::size_t>> read(File& file, std::uint64_t offset, Scatter data,
                                 bool may_share = false);
  Task<Result<std::vector<Stretch>>> stretches(File& file, std::uint64_t offset,
                                               std::uint64_t length_bytes);

  // These three may be another node's errand. Then they fail with kStopped if it is no longer
  // wanted, and an append is made once, however often it is asked for.
  //
  // Without an offset, at the end of the file. Returns the offset.
  Task<Result<std::uint64_t>> write(File& file, std::optional<std::uint64_t> offset, Gather data,
                                    const Errand* errand = nullptr, bool may_share = false,
                                    CallId id = {});
  // False, with nothing changed, if the file is that long already.
  Task<Result<bool>> grow(File& file, std::uint64_t size_bytes, const Errand* errand = nullptr);
  Task<Status> change_space(FileRef file, SpaceChange change, const Errand* errand = nullptr);

 private:
  // A stretch of a request that is consecutive on the LUN.
  template <typename Span>
  struct Piece {
    DiskOffset offset{};
    Span data;
  };
  template <typename Span>
  static Piece<Span> piece_of(const Extent& extent, std::uint64_t offset, Span data);

  Task<Status> read_piece(Piece<Scatter> piece);
  Task<Result<std::size_t>> read_pinned(File& file, std::uint64_t offset, Scatter data);
  Task<Status> overwrite_piece(Piece<Gather> piece);
  Task<Status> fill_piece(Piece<Gather> piece);
  Task<Status> copy_piece(const File& file, Extent fresh, std::uint64_t offset, Gather data);
  // Adds blocks from the pool to `placed`, also if it then fails.
  Task<Status> place(const File& file, Range blocks, bool large_file, std::vector<Extent>& placed);
  // `copies` lie within `blocks`.
  static Task<> switch_to(File& file, Range blocks, const std::vector<Extent>& copies);
  Task<Result<std::uint64_t>> write_once(File& file, std::optional<std::uint64_t> offset,
                                         Gather data, const Errand* errand, bool may_share,
                                         CallId id);
  Task<Result<std::uint64_t>> write_reviewing(File& file, std::optional<std::uint64_t> offset,
                                              Gather data, const Errand* errand, bool may_share,
                                              CallId id);
  // These need a pin. Only one of them at a time works on a block.
  // An append has a CallId, which may be zero.
  Task<Status> write_pinned(File& file, std::uint64_t offset, Gather data, const Errand* errand,
                            std::optional<CallId> append);
  Task<Status> write_claimed(File& file, std::uint64_t offset, Gather data);
  // Ends the pin. False, with nothing written, if this node has changed the map meanwhile.
  Task<Result<bool>> write_shared(Claims::Claim pin, File& file, std::uint64_t offset, Gather data);
  Task<Status> clean_tail(File& file);
  Task<Result<std::optional<std::uint64_t>>> find_receipt(const File& file, op::Receipt wanted);
  // Fails with kStopped if there is an errand, and it is no longer wanted.
  [[nodiscard]] Status check_wanted(const Errand* errand) const;

  // In file_io_space.cpp. These, too, need a pin.
  Task<Status> change_pinned(const FileRef& file, SpaceChange::Kind kind, Range bytes,
                             const Errand* errand);
  Task<Status> zero_within_block(File& file, Range bytes);
  Task<Status> punch(const FileRef& file, Range blocks);
  Task<Status> reserve(File& file, Range blocks);
  Task<Status> zero_shared(File& file, Range blocks);

  Loop& loop_;
  Link& link_;
  LeasedDisk& disk_;
  FileTable& files_;
  Allocator& allocator_;
  ReadCache& cache_;
};

}  // namespace covol
