// A tenure's two parts in file redirection: as the node that asks, and as the coordinator's.
#include "client/tenure.h"

namespace covol {
namespace {

constexpr Duration kReturnInterval = std::chrono::milliseconds(500);

}  // namespace

bool Tenure::redirects() const {
  return file_redirected_ && link_.leadership().coordinator != self_;
}

Task<> Tenure::keep_returning_grants() {
  while (!ended_.is_set()) {
    if (redirects()) {
      const Status returned = co_await files_.return_grants();
      if (!returned.ok()) break;
    }
    co_await ended_.wait_for(kReturnInterval);
  }
}

Task<Result<Bytes>> Tenure::serve(const op::FileWork& work, const Errand& errand) {
  return std::visit([&](const auto& chosen) { return this->serve(chosen, errand); }, work);
}

Task<Result<Bytes>> Tenure::serve(const op::ReadFile& read, const Errand& /*errand*/) {
  if (read.length_bytes > op::kMaxRedirectedBytes) {
    co_return Error{Errc::kProtocol, "a node asked for too much at once"};
  }
  const FileRef file = files_.get(read.inode);
  Bytes data(read.length_bytes);
  const Result<std::size_t> count = co_await io_.read(*file, read.offset, data);
  if (!count.ok()) co_return count.error();
  data.resize(*count);
  co_return encode(data);
}

// The sender's handle outlives this node, so nothing may be acknowledged that dies with it.
Task<Result<Bytes>> Tenure::serve(const op::WriteFile& write, const Errand& errand) {
  const FileRef file = files_.get(write.inode);
  const Result<std::uint64_t> start = co_await io_.write(*file, write.offset, write.data, &errand);
  if (!start.ok()) co_return start.error();
  if (file->maybe_cached) {
    pages_.invalidate(file->inode, blocks_of(*start, write.data.size()));
  }
  const Status synced = co_await sync_own_writes(file, SyncScope::kData);
  if (!synced.ok()) co_return synced.error();
  co_return encode(*start);
}

Task<Result<Bytes>> Tenure::serve(const op::GrowFile& request, const Errand& errand) {
  const Result<bool> grown = co_await grow(request.inode, request.size_bytes, &errand);
  if (!grown.ok()) co_return grown.error();
  co_return encode(*grown);
}

Task<Result<Bytes>> Tenure::serve(const op::ChangeSpace& request, const Errand& errand) {
  const FileRef file = files_.get(request.inode);
  Status status = co_await change_space(file, request.change, &errand);
  if (status.ok() && file->maybe_cached) {
    pages_.invalidate(file->inode, blocks_of(request.change.offset, request.change.length_bytes));
  }
  if (status.ok()) status = co_await sync_own_writes(file, SyncScope::kData);
  if (!status.ok()) co_return status.error();
  co_return encode(op::Done{});
}

}  // namespace covol
