// Going on with a connection that an earlier process has served, and leaving it to the next.
#include "frontend/fuse/operations.h"

namespace covol::fuse {

void Operations::dispatch_copy(fuse_session& session, ByteView request) {
  const ByteSpan buffer = request_buffer();
  INVARIANT(request.size() <= buffer.size());
  std::ranges::copy(request, buffer.begin());
  dispatch(session, request.size());
}

void Operations::initialise_again(fuse_session& session, ByteView first_request) {
  muted_ = true;
  dispatch_copy(session, first_request);
  muted_ = false;
  unanswered_ = {};
}

void Operations::inherit(fuse_session& session, const std::vector<Bytes>& requests) {
  inheriting_ = true;
  for (const InheritedHandle& it : client_.claim_inherited(HandleKeeper::kMount, "")) {
    handles_.insert(it.handle);
    inherited_opens_.emplace(it.mode.call, it.handle);
  }
  for (const Bytes& request : requests) dispatch_copy(session, request);
}

// The kernel never heard of the handle, or it would not ask again.
void Operations::undo_inherited_open(CallId call) {
  const auto opened = inherited_opens_.extract(call);
  if (opened && handles_.erase(opened.mapped()) > 0) client_.close(opened.mapped());
}

// The kernel puts the requests that it sends again at the head of its queue.
void Operations::note_all_read() {
  if (!std::exchange(inheriting_, false)) return;
  inherited_opens_.clear();
  client_.forget_inherited_calls(unanswered_.calls());
}

std::vector<Bytes> Operations::freeze() {
  muted_ = true;
  return unanswered_.all();
}

}  // namespace covol::fuse
