#include "client/redirected_io.h"

#include <algorithm>

#include "client/cached_read.h"

namespace covol {
namespace {

// Reads of a file that is being written pass the read cache by, as its grant would go back and
// forth.
constexpr Duration kCacheAfterWrite = std::chrono::seconds(1);

Error too_long() { return {Errc::kInvalidArgument, "the request is too long to be redirected"}; }

}  // namespace

Task<Result<std::size_t>> RedirectedIo::read(File& file, std::uint64_t offset, ByteSpan data,
                                             bool cached) {
  if (data.empty() || offset >= kMaxFileBytes) co_return 0;
  if (data.size() > op::kMaxRedirectedBytes) co_return too_long();
  const bool resting =
      !file.last_redirected_write || loop_.now() - *file.last_redirected_write >= kCacheAfterWrite;
  const bool through_cache =
      cache_.enabled() && resting && data.size() + 2 * kBlockBytes <= op::kMaxRedirectedBytes;
  if (!cached && !through_cache) co_return co_await ask_for(file, offset, data);

  // The grant is only there to be recalled, which invalidates what is about to be cached. Keeping
  // it pinned would hold up a writer that the other client may have to wait behind.
  Result<Claims::Claim> pinned = co_await files_.pin(file, op::Access::kRead, offset, data.size());
  if (!pinned.ok()) co_return pinned.error();
  std::optional<Claims::Claim> pin(std::move(*pinned));
  const Fetch fetch = [&](std::uint64_t from, ByteSpan bytes) {
    pin.reset();
    return ask_for(file, from, bytes);
  };
  if (!through_cache) co_return co_await fetch(offset, data);
  co_return co_await read_through(cache_, link_.lease(), file, offset, data, fetch,
                                  FetchedFrom::kCoordinator);
}

Task<Result<std::size_t>> RedirectedIo::ask_for(File& file, std::uint64_t offset, ByteSpan data) {
  const KernelWait waiting(file);
  Window::Slot slot(window_, data.size());
  co_await slot;
  const op::ReadFile request{file.inode, offset, data.size()};
  const Result<Bytes> found = co_await link_.call(request);
  if (!found.ok()) co_return found.error();
  if (found->size() > data.size()) {
    co_return Error{Errc::kProtocol, "the coordinator sent a malformed reply"};
  }
  std::copy_n(found->data(), found->size(), data.data());
  co_return found->size();
}

Task<Result<std::uint64_t>> RedirectedIo::write(File& file, std::optional<std::uint64_t> offset,
                                                ByteView data, CallId id) {
  if (data.size() > op::kMaxRedirectedBytes) co_return too_long();
  const KernelWait waiting(file);
  Window::Slot slot(window_, data.size());
  co_await slot;
  file.last_redirected_write = loop_.now();
  op::WriteFile request{file.inode, offset, Bytes(data.begin(), data.end())};
  co_return co_await link_.call(std::move(request), id);
}

Task<Result<bool>> RedirectedIo::grow(File& file, std::uint64_t size_bytes) {
  const op::GrowFile request{file.inode, size_bytes};
  return link_.call(request);
}

Task<Status> RedirectedIo::change_space(File& file, SpaceChange change) {
  const KernelWait waiting(file);
  const op::ChangeSpace request{file.inode, change};
  const Result<op::Done> done = co_await link_.call(request);
  co_return status_of(done);
}

}  // namespace covol
