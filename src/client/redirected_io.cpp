#include "client/redirected_io.h"

#include <algorithm>

namespace covol {
namespace {

Error too_long() { return {Errc::kInvalidArgument, "the request is too long to be redirected"}; }

}  // namespace

Task<Result<std::size_t>> RedirectedIo::read(File& file, std::uint64_t offset, ByteSpan data,
                                             bool cached) {
  if (data.empty() || offset >= kMaxFileBytes) co_return 0;
  if (data.size() > op::kMaxRedirectedBytes) co_return too_long();
  if (cached) {
    // The grant is only there to be recalled, which invalidates what is about to be cached. Keeping
    // it pinned would hold up a writer that the other client may have to wait behind.
    const Result<Claims::Claim> pin =
        co_await files_.pin(file, op::Access::kRead, offset, data.size());
    if (!pin.ok()) co_return pin.error();
  }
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
                                                ByteView data) {
  if (data.size() > op::kMaxRedirectedBytes) co_return too_long();
  const KernelWait waiting(file);
  Window::Slot slot(window_, data.size());
  co_await slot;
  op::WriteFile request{file.inode, offset, Bytes(data.begin(), data.end())};
  co_return co_await link_.call(std::move(request));
}

Task<Result<bool>> RedirectedIo::grow(File& file, std::uint64_t size_bytes) {
  const op::GrowFile request{file.inode, size_bytes};
  return link_.call(request);
}

}  // namespace covol
