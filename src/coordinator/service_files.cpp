// File redirection: the coordinator has the client on its own node do another node's reads and
// writes.
#include "catalog/records.h"
#include "coordinator/service.h"

namespace covol {

Task<msg::Reply> Service::run_errand(Call& call, op::FileWork work) {
  const Future<Result<Bytes>> outcome(state_.loop);
  const auto entry = errands_.insert(errands_.end(), outcome);
  state_.node.files.start(std::move(work), call.errand(), outcome);
  Result<Bytes> response = co_await outcome.get();
  errands_.erase(entry);
  if (response.is(Errc::kStopped) || response.is(Errc::kOutcomeUnknown)) call.hang_up();
  if (!response.ok()) co_return failure(response.error());
  co_return msg::Reply{.response = std::move(*response)};
}

void Service::drop_errands() {
  for (const Future<Result<Bytes>>& outcome : errands_) {
    outcome.set(Error{Errc::kStopped, "the coordinator has stopped"});
  }
}

Task<msg::Reply> Service::handle(Call& call, const op::ReadFile& read) {
  return run_errand(call, read);
}

Task<msg::Reply> Service::handle(Call& call, const op::WriteFile& write) {
  return run_errand(call, write);
}

Task<msg::Reply> Service::handle(Call& call, const op::GrowFile& grow) {
  return run_errand(call, grow);
}

Task<msg::Reply> Service::handle(Call& call, const op::ChangeSpace& change) {
  return run_errand(call, change);
}

Task<msg::Reply> Service::handle(Call& call, const op::FindReceipt& find) {
  return call.ask([&](Transaction& txn) {
    const std::optional<Bytes> stored = outcomes::find(txn, find.sender, find.request);
    return encode(stored ? decode<std::uint64_t>(*stored) : std::nullopt);
  });
}

}  // namespace covol
