// The half of Trial that leaves the LUN as it was. It trusts neither the sessions nor the array.
#include <fmt/core.h>

#include <algorithm>

#include "lun/queries.h"
#include "tools/trial.h"

namespace covol {
namespace {

using scsi::ReserveOut;

constexpr int kRounds = 4;

}  // namespace

Task<Status> Trial::tidy_up() {
  old_session_.reset();
  Status removed = co_await remove_keys();
  Status restored = co_await restore_scratch();
  hung_up_.clear();
  outcome_ = {};
  if (!removed.ok()) {
    co_return removed.error().within(
        "the LUN may still have keys of this check, which 'covol lun clear-reservation' removes");
  }
  if (!restored.ok()) {
    co_return restored.error().within(
        fmt::format("the {} bytes at offset {} may still hold a test pattern", original_.size(),
                    raw(kScratchOffset)));
  }
  co_return Status{};
}

// Whatever comes of it shows in the list of keys.
Task<> Trial::tell(ScsiPath* session, ReserveOut action, ReservationKey own,
                   ReservationKey argument) {
  if (session == nullptr) co_return;
  const scsi::ReserveOutRequest request(action, own, argument);
  const Result<ByteView> reply = co_await send(*session, request.command(), "remove a key");
  if (reply.is(Errc::kOutcomeUnknown)) drop(session);
}

// With the holder's, since a faulty array keeps a reservation whose key is gone.
Task<Result<std::vector<ReservationKey>>> Trial::list_keys() {
  ScsiPath* session = any_session(Actor::kHolder);
  if (session == nullptr) co_return Error{Errc::kUnreachable, "no path leads to the LUN any more"};
  const SessionDeadline deadline(loop_, *session);
  Result<std::vector<ReservationKey>> keys = co_await read_keys(loop_, *session);
  if (!keys.ok()) co_return keys;
  const Result<std::optional<Reservation>> held = co_await read_reservation(loop_, *session);
  if (!held.ok()) co_return held.error();
  if (held->has_value()) keys->push_back((*held)->holder);
  co_return keys;
}

// One path is enough for tidying.
Task<> Trial::replace_lost_sessions() { [[maybe_unused]] const Status opened = co_await log_in(); }

Task<Status> Trial::remove_keys() {
  const auto is_ours = [this](ReservationKey key) { return keys_.contains(key); };
  for (int round = 1;; ++round) {
    for (const Player& host : players_) {
      for (const Seat& seat : host.seats) {
        co_await tell(seat.session.get(), ReserveOut::kRegisterAndIgnore, {}, {});
      }
    }
    const Result<std::vector<ReservationKey>> keys = co_await list_keys();
    // An array that cannot list keys has none.
    if (keys.is(Errc::kUnsupported)) co_return Status{};
    if (keys.ok() && std::ranges::none_of(*keys, is_ours)) co_return Status{};
    if (round == kRounds) {
      co_return keys.ok() ? Error{Errc::kIo, "the array does not remove them"} : keys.error();
    }
    co_await replace_lost_sessions();
    // CLEAR spares nobody, so it is the last resort, and only where there is nobody to spare.
    const bool clear = round == kRounds - 1 && keys.ok() && std::ranges::all_of(*keys, is_ours);
    for (const Actor actor : kActors) {
      // Only a PREEMPT reaches the registration of a session that is gone.
      const ReservationKey key = player(actor).key;
      if (keys.ok() && std::ranges::count(*keys, key) == 0) continue;
      co_await tell(any_session(actor), ReserveOut::kRegisterAndIgnore, {}, key);
      const ReserveOut action = clear ? ReserveOut::kClear : ReserveOut::kPreempt;
      co_await tell(any_session(actor), action, key, key);
    }
  }
}

Task<Status> Trial::restore_scratch() {
  Status status;
  for (int round = 1; changed_ && round <= kRounds; ++round) {
    if (round > 1) co_await replace_lost_sessions();
    status = Error{Errc::kUnreachable, "no path leads to the LUN any more"};
    if (ScsiPath* session = any_session(Actor::kHolder)) {
      status = co_await rewrite_scratch(*session);
      if (!status.ok()) drop(session);
    }
    changed_ = !status.ok();
  }
  co_return status;
}

Task<Status> Trial::rewrite_scratch(ScsiPath& session) {
  if (outcome_.is(Errc::kUnreachable)) {
    // For writes that got no answer. An array that refuses it has no better barrier to offer.
    const Status reset = co_await session.reset_lun(kResetLimit);
    if (reset.is(Errc::kUnreachable)) co_return reset;
  }
  Bytes present(original_.size());
  Result<ByteView> reply =
      co_await send(session, scsi::read(scratch_sector(), scratch_sectors_, present), "read");
  if (!reply.ok() || present == original_) co_return status_of(reply);
  const ByteView part = original_;
  const ScsiCommand write = scsi::write(scratch_sector(), scratch_sectors_, {&part, 1});
  reply = co_await send(session, write, "write");
  if (reply.ok()) reply = co_await send(session, scsi::synchronize_cache(), "flush its cache");
  co_return reply.is(Errc::kUnsupported) ? Status{} : status_of(reply);
}

}  // namespace covol
