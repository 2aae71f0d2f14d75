#include "tools/trial.h"

#include <fmt/format.h>

#include <algorithm>

#include "lun/queries.h"

namespace covol {
namespace {

using scsi::ReserveOut;

constexpr std::size_t kMaxScratchSectors = 8;
constexpr std::size_t kExtraVictimSessions = 2;

Bytes noise(Loop& loop, std::size_t size) {
  Bytes data(size);
  for (std::size_t at = 0; at < size; at += 8) scsi::store(data, at, 8, loop.random());
  return data;
}

std::string list_of(const std::vector<ReservationKey>& keys) {
  std::vector<std::uint64_t> numbers;
  for (const ReservationKey key : keys) numbers.push_back(1 + (raw(key) & UINT8_MAX));
  return fmt::format("[{}]", fmt::join(numbers, " "));
}

}  // namespace

Trial::Trial(Loop& loop, const MakePaths& make_paths, LunInfo lun, std::vector<std::size_t> paths,
             bool distinct_names)
    : loop_(loop),
      lun_(std::move(lun)),
      keys_(loop),
      scratch_sectors_(
          std::min<std::size_t>(kMaxScratchSectors, lun_.max_transfer_bytes / lun_.sector_bytes)) {
  INVARIANT(!paths.empty());
  for (const Actor actor : kActors) {
    Player& host = player(actor);
    host.key = keys_.key(raw(actor));
    const std::string_view suffix = distinct_names ? kActorSuffixes.at(raw(actor)) : "";
    host.source = make_paths(host.key, std::string(suffix));
    for (const std::size_t path : paths) host.seats.push_back({path, SessionRole::kMember, {}});
  }
  for (std::size_t extra = 0; extra < kExtraVictimSessions; ++extra) {
    player(Actor::kVictim).seats.push_back({paths[extra % paths.size()], SessionRole::kProbe, {}});
  }
}

Task<Status> Trial::log_in() {
  Status status;
  std::vector<std::size_t> unreachable;
  for (Player& host : players_) {
    for (Seat& seat : host.seats) {
      if (seat.session || std::ranges::count(unreachable, seat.path) > 0) continue;
      Result<std::unique_ptr<ScsiPath>> opened = co_await host.source->open(seat.path, seat.role);
      if (opened.ok()) {
        seat.session = std::move(*opened);
      } else {
        unreachable.push_back(seat.path);
        status = opened.error();
      }
    }
  }
  co_return status;
}

void Trial::fail(std::string what) {
  if (ok()) outcome_ = Error{Errc::kRefused, std::move(what)};
}

// An answer is the array's doing; silence may be anybody's.
void Trial::note(const Error& error) {
  const bool answered = error.code != Errc::kOutcomeUnknown && error.code != Errc::kUnreachable;
  if (ok()) outcome_ = Error{answered ? Errc::kRefused : Errc::kUnreachable, error.message};
}

std::uint64_t Trial::scratch_sector() const { return raw(kScratchOffset) / lun_.sector_bytes; }

ScsiPath* Trial::any_session(Actor actor) {
  for (const Seat& seat : player(actor).seats) {
    if (seat.session) return seat.session.get();
  }
  return nullptr;
}

Task<Result<ByteView>> Trial::send(ScsiPath& session, ScsiCommand command,
                                   std::string_view action) {
  const SessionDeadline deadline(loop_, session);
  Result<ByteView> reply = co_await ask(loop_, session, command, action);
  co_return reply;
}

Task<bool> Trial::attempt(ScsiPath* session, ScsiCommand command, std::string_view action) {
  if (!ok() || session == nullptr) co_return false;
  const Result<ByteView> reply = co_await send(*session, command, action);
  const bool hung_up = std::ranges::count(hung_up_, session, &std::unique_ptr<ScsiPath>::get) > 0;
  if (!reply.ok() && !reply.is(Errc::kConflict) && !hung_up) note(reply.error());
  co_return reply.ok();
}

Task<> Trial::set_key(Actor actor, ReservationKey key) {
  const scsi::ReserveOutRequest request(ReserveOut::kRegisterAndIgnore, {}, key);
  for (const Seat& seat : player(actor).seats) {
    const bool done =
        co_await attempt(seat.session.get(), request.command(), "register a reservation key");
    if (!done) fail("registering a key met a reservation conflict");
  }
}

Task<bool> Trial::reserve(Actor actor) {
  const scsi::ReserveOutRequest request(ReserveOut::kReserve, player(actor).key, {});
  const bool done = co_await attempt(any_session(actor), request.command(), "reserve the LUN");
  if (done) co_await save_scratch();
  co_return done;
}

Task<bool> Trial::preempt(Actor actor, Actor whom) {
  const scsi::ReserveOutRequest request(ReserveOut::kPreempt, player(actor).key, player(whom).key);
  const bool done = co_await attempt(any_session(actor), request.command(), "preempt a key");
  co_return done;
}

Task<bool> Trial::write(ScsiPath* session, std::size_t sector, Bytes data) {
  const ByteView part = data;
  const ScsiCommand command =
      scsi::write(scratch_sector() + sector, data.size() / lun_.sector_bytes, {&part, 1});
  const bool done = co_await attempt(session, command, "write");
  co_return done;
}

Task<bool> Trial::scribble(Actor actor, std::size_t scratch_sector) {
  if (!ok()) co_return false;
  changed_ = true;
  const bool done =
      co_await write(any_session(actor), scratch_sector, noise(loop_, lun_.sector_bytes));
  co_return done;
}

Task<std::optional<bool>> Trial::unmap(Actor actor) {
  if (!ok()) co_return std::nullopt;
  const scsi::UnmapRequest request(scratch_sector(), scratch_sectors_);
  const Result<ByteView> reply = co_await send(*any_session(actor), request.command(), "unmap");
  if (reply.is(Errc::kUnsupported)) co_return std::nullopt;
  if (reply.is(Errc::kConflict)) co_return false;
  changed_ = true;
  if (!reply.ok()) note(reply.error());
  co_return true;
}

Task<> Trial::reset_lun(Actor actor) {
  if (!ok()) co_return;
  const Status reset = co_await any_session(actor)->reset_lun(kResetLimit);
  if (!reset.ok()) note(reset.error());
}

Task<bool> Trial::cache_may_be_volatile(Actor actor) {
  if (!ok()) co_return true;
  Bytes buffer(UINT8_MAX);
  const Result<ByteView> reply =
      co_await send(*any_session(actor), scsi::sense_caching_mode(buffer), "tell its cache mode");
  if (reply.is(Errc::kOutcomeUnknown)) note(reply.error());
  co_return !reply.ok() || scsi::parse_cache_may_be_volatile(*reply);
}

Task<Bytes> Trial::read_scratch() {
  Bytes data(scratch_sectors_ * lun_.sector_bytes);
  const ScsiCommand command = scsi::read(scratch_sector(), scratch_sectors_, data);
  const bool done = co_await attempt(any_session(Actor::kWitness), command, "read");
  if (!done) fail("the reservation keeps other hosts from reading");
  co_return data;
}

Task<> Trial::save_scratch() {
  if (!changed_) original_ = co_await read_scratch();
}

void Trial::hang_up(Actor actor) {
  for (const Seat& seat : player(actor).seats) drop(seat.session.get());
}

void Trial::drop(const ScsiPath* session) {
  for (Player& host : players_) {
    for (Seat& seat : host.seats) {
      if (!seat.session || seat.session.get() != session) continue;
      seat.session->close();
      hung_up_.push_back(std::move(seat.session));
    }
  }
}

Task<> Trial::log_in_again(Actor actor) {
  if (!ok()) co_return;
  old_session_ = std::move(player(actor).seats.front().session);
  const Status opened = co_await log_in();
  if (!opened.ok()) outcome_ = Error{Errc::kUnreachable, opened.error().message};
}

Task<> Trial::expect_state(std::vector<Actor> registered, std::optional<Actor> holder) {
  std::vector<ReservationKey> wanted;
  for (const Actor actor : registered) {
    wanted.insert(wanted.end(), player(actor).seats.size(), player(actor).key);
  }
  std::ranges::sort(wanted);
  std::optional<Reservation> held;
  if (holder) held = {player(*holder).key, Reservation::kWriteExclusiveRegistrantsOnly};

  for (const Seat& seat : player(Actor::kWitness).seats) {
    if (!ok()) break;
    const SessionDeadline deadline(loop_, *seat.session);
    Result<std::vector<ReservationKey>> keys = co_await read_keys(loop_, *seat.session);
    const Result<std::optional<Reservation>> found =
        co_await read_reservation(loop_, *seat.session);
    const std::string portal = player(Actor::kWitness).source->describe(seat.path);
    if (!keys.ok() || !found.ok()) {
      note(keys.ok() ? found.error() : keys.error());
      break;
    }
    std::ranges::sort(*keys);
    const auto is_alien = [this](ReservationKey key) { return !keys_.contains(key); };
    if (const auto alien = std::ranges::find_if(*keys, is_alien); alien != keys->end()) {
      outcome_ = Error{Errc::kConflict,
                       fmt::format("somebody else, with the key {}, has begun to use the LUN; "
                                   "try again when nobody does",
                                   to_string(*alien))};
    } else if (*keys != wanted) {
      fail(fmt::format("{} lists the keys of hosts {}, where {} are registered", portal,
                       list_of(*keys), list_of(wanted)));
    } else if (*found != held) {
      fail(fmt::format("{} shows the wrong reservation", portal));
    }
  }
}

// What is allowed writes the bytes that are there already, so a crash leaves no trace of it.
Task<> Trial::expect_writes(Actor actor, std::string who) {
  for (const Seat& seat : player(actor).seats) {
    const bool done = co_await write(seat.session.get(), 0, original_);
    if (done || !ok()) continue;
    locked_out_a_registrant_ = true;
    fail(fmt::format("{} cannot write through {}", who, player(actor).source->describe(seat.path)));
  }
}

Task<> Trial::expect_fenced(Actor actor, std::string who) {
  if (!ok()) co_return;
  const bool was_changed = std::exchange(changed_, true);
  for (const Seat& seat : player(actor).seats) {
    const bool done = co_await write(seat.session.get(), 0, noise(loop_, lun_.sector_bytes));
    if (!done) continue;
    fail(fmt::format("{} can write through {}", who, player(actor).source->describe(seat.path)));
  }
  const Bytes after = co_await read_scratch();
  if (after != original_) fail(fmt::format("a write by {} was refused, yet took effect", who));
  if (ok()) changed_ = was_changed;
}

Task<> Trial::expect_old_session_fenced() {
  if (!ok()) co_return;
  const ByteView part = original_;
  const ScsiCommand command = scsi::write(scratch_sector(), scratch_sectors_, {&part, 1});
  // Whether the login ended the session or the PREEMPT fenced it is all the same.
  const Result<ByteView> reply = co_await send(*old_session_, command, "write");
  if (reply.ok()) fail("a host's old session can still write after its successor has fenced it");
}

}  // namespace covol
