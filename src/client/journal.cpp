#include "client/journal.h"

namespace covol {
namespace {

// A successor reads the journal whole, while I/O waits.
constexpr std::size_t kMostAppendedBytes = 1 * kMiB;

}  // namespace

void Journal::begin(kept::Life life, std::map<CallId, kept::Called> calls,
                    std::function<void()> recount) {
  life_ = life;
  calls_ = std::move(calls);
  for (const auto& [call, called] : calls_) inherited_calls_.insert(call);
  recount_ = std::move(recount);
}

void Journal::tidy() {
  if (appended_bytes_ > kMostAppendedBytes + recounted_bytes_) rewrite();
}

void Journal::rewrite() {
  if (!is_kept()) return;
  rewriting_ = true;
  unpublished_.clear();
  add(life_);
  recount_();
  for (const auto& [call, called] : calls_) add(called);
  rewriting_ = false;
  const Bytes all = unpublished_.take();
  log_->replace(all);
  recounted_bytes_ = all.size();
  appended_bytes_ = 0;
}

void Journal::note_rest() {
  if (log_ != nullptr && !rewriting_) log_->append(encode(kept::Entry(kept::Rested{})));
}

void Journal::add(const kept::Entry& entry) {
  if (is_kept()) unpublished_.put(entry);
}

void Journal::note(const kept::Entry& entry) {
  add(entry);
  publish();
}

void Journal::publish() {
  if (!is_kept() || rewriting_ || unpublished_.bytes().empty()) return;
  log_->append(unpublished_.bytes());
  appended_bytes_ += unpublished_.bytes().size();
  unpublished_.clear();
}

std::optional<kept::Called> Journal::inherited_call(CallId call) const {
  if (!inherited_calls_.contains(call)) return std::nullopt;
  return calls_.at(call);
}

void Journal::add_call(kept::Called called) {
  if (called.call == CallId{} || !is_kept()) return;
  inherited_calls_.erase(called.call);
  calls_[called.call] = called;
  add(called);
}

void Journal::note_call(kept::Called called) {
  if (called.call == CallId{}) return;
  add_call(called);
  publish();
}

void Journal::finish_call(CallId call) {
  if (calls_.erase(call) == 0) return;
  inherited_calls_.erase(call);
  note(kept::Answered{call});
}

void Journal::forget_inherited_calls(const std::set<CallId>& except) {
  for (const CallId call : std::set(inherited_calls_)) {
    if (!except.contains(call)) finish_call(call);
  }
}

std::uint64_t Journal::oldest_request(Incarnation incarnation) const {
  std::uint64_t oldest = UINT64_MAX;
  for (const auto& [call, it] : calls_) {
    if (it.incarnation == incarnation && it.request != 0) oldest = std::min(oldest, it.request);
  }
  return oldest;
}

void Journal::write_began(std::uint64_t ticket, const SectorWrite& write) {
  const ByteView checksums = std::as_bytes(std::span(write.checksums));
  note(kept::WriteBegan{ticket, write.first_sector, {{checksums}}});
}

void Journal::write_ended(std::uint64_t ticket, bool has_landed) {
  note(kept::WriteEnded{ticket, has_landed});
}

void Journal::writes_flushed(std::uint64_t left) { note(kept::WritesFlushed{left}); }

}  // namespace covol
