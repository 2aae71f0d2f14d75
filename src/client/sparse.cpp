#include "client/sparse.h"

#include <algorithm>

namespace covol {
namespace {

// A call keeps the kernel's lock on the target, so it must not take long.
constexpr std::uint64_t kMaxCopyBytes = kGiB;
constexpr std::uint64_t kMaxDataBytesPerCopy = 64 * kMiB;
constexpr std::uint64_t kChunkBytes = 4 * kMiB;

// Each of these two does a start of the request, and returns how much.
Task<Result<std::uint64_t>> copy_data(Client& client, CopyRequest request) {
  Bytes chunk(std::min(request.length_bytes, kChunkBytes));
  const Result<std::size_t> count = co_await client.read(request.from, request.from_offset, chunk);
  if (!count.ok()) co_return count.error();
  const Status written =
      co_await client.write(request.to, request.to_offset, ByteView(chunk).first(*count));
  if (!written.ok()) co_return written.error();
  co_return *count;
}

Task<Result<std::uint64_t>> copy_hole(Client& client, CopyRequest request) {
  const SpaceChange change{SpaceChange::Kind::kPunch, request.to_offset, request.length_bytes};
  const Status status = co_await client.change_space(request.to, change);
  if (!status.ok()) co_return status.error();
  co_return request.length_bytes;
}

}  // namespace

Task<Result<std::optional<std::uint64_t>>> seek(Client& client, HandleId handle,
                                                std::uint64_t offset, bool to_data) {
  for (std::uint64_t at = offset;;) {
    const Result<std::vector<Stretch>> found = co_await client.stretches(handle, at, kMaxFileBytes);
    if (!found.ok()) co_return found.error();
    if (found->empty()) co_return to_data || at == offset ? std::nullopt : std::optional(at);
    for (const Stretch& stretch : *found) {
      if ((stretch.kind == Stretch::Kind::kData) == to_data) co_return std::optional(at);
      at += stretch.length_bytes;
    }
  }
}

Task<Result<std::uint64_t>> copy_range(Client& client, CopyRequest request) {
  const std::uint64_t wanted = std::min(request.length_bytes, kMaxCopyBytes);
  std::uint64_t done = 0;
  for (std::uint64_t data_bytes = 0; done < wanted && data_bytes < kMaxDataBytesPerCopy;) {
    const Result<std::vector<Stretch>> found =
        co_await client.stretches(request.from, request.from_offset + done, wanted - done);
    if (found.ok() && found->empty()) break;
    Result<std::uint64_t> copied = 0;
    if (found.ok()) {
      const bool is_data = found->front().kind == Stretch::Kind::kData;
      const CopyRequest part{request.from, request.from_offset + done, request.to,
                             request.to_offset + done, found->front().length_bytes};
      Task<Result<std::uint64_t>> copying =
          is_data ? copy_data(client, part) : copy_hole(client, part);
      copied = co_await copying;
      if (copied.ok() && is_data) data_bytes += *copied;
    } else {
      copied = found.error();
    }
    if (!copied.ok() && done == 0) co_return copied;
    if (!copied.ok()) break;
    done += *copied;
  }
  co_return done;
}

}  // namespace covol
