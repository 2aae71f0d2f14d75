// Reads and writes of file data while the volume is file-redirected: the client on the
// coordinator's node does them, under its own grants.
#pragma once

#include "client/file_table.h"
#include "lun/window.h"

namespace covol {

class RedirectedIo {
 public:
  RedirectedIo(Loop& loop, Link& link, FileTable& files, ReadCache& cache)
      : loop_(loop), link_(link), files_(files), cache_(cache), window_(loop) {}

  // As in FileIo, for at most op::kMaxRedirectedBytes. Changes are durable when they return.
  Task<Result<std::size_t>> read(File& file, std::uint64_t offset, ByteSpan data, bool cached);
  Task<Result<std::uint64_t>> write(File& file, std::optional<std::uint64_t> offset, ByteView data,
                                    CallId id);
  Task<Result<bool>> grow(File& file, std::uint64_t size_bytes);
  Task<Status> change_space(File& file, SpaceChange change);

 private:
  Task<Result<std::size_t>> ask_for(File& file, std::uint64_t offset, ByteSpan data);

  Loop& loop_;
  Link& link_;
  FileTable& files_;
  ReadCache& cache_;
  Window window_;
};

}  // namespace covol
