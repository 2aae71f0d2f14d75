// When each kind of command may be sent, and what follows from its reply.
#include "lun/lun.h"

#include <algorithm>

#include "base/log.h"
#include "base/range_set.h"
#include "lun/connection.h"
#include "lun/queries.h"
#include "lun/split.h"
#include "lun/window.h"

namespace covol {
namespace {

using Attempt = Connection::Attempt;
using Kind = Connection::Kind;
using scsi::Verdict;

constexpr Duration kLongestRetryPause = std::chrono::milliseconds(250);
// Keeps each UNMAP short, since a barrier has to wait for it.
constexpr std::uint64_t kLargestUnmapBytes = 32 * kMiB;

enum class Priority : std::uint8_t { kQueued, kUrgent };

bool is_final(const Attempt& attempt) {
  return attempt.verdict == Verdict::kGood || attempt.verdict == Verdict::kFailed;
}

Status outcome_of_transfer(const Attempt& attempt, std::string_view action) {
  if (attempt.verdict != Verdict::kGood) return scsi::to_error(attempt.reply, action);
  if (attempt.reply.residual_bytes != 0) return scsi::short_transfer();
  return {};
}

Error generation_over() { return {Errc::kConflict, "the connection to the LUN broke meanwhile"}; }

}  // namespace

class Lun::Commands {
 public:
  Commands(Loop& loop, PathSource& paths, LunInfo info, ReservationKey key)
      : loop_(loop),
        connection_(loop, paths, std::move(info), key),
        window_(loop),
        idle_(loop),
        flushed_(loop) {}
  ~Commands() { INVARIANT(calls_ == 0); }

  Connection& connection() { return connection_; }

  Task<> unregister() {
    const Call call(*this);
    const Status left = co_await connection_.leave(&Registering::unregister);
    if (left.ok() || left.is(Errc::kUnreachable)) co_return;
    log::warning("LUN {}: the key stays: {}", connection_.info().id, left.error().message);
  }

  Task<Status> release() {
    const Call call(*this);
    co_return co_await connection_.leave(&Registering::release);
  }

  Task<> stop() {
    co_await connection_.stop();
    while (calls_ > 0) co_await idle_.wait();
  }

  Task<Status> read(DiskOffset offset, Scatter data, Priority priority) {
    if (data.empty() || data.size() > max_bytes()) return read_in_pieces(offset, data, priority);
    return fetch(scsi::read(sectors(raw(offset)), sectors(data.size()), data), priority, nullptr);
  }

  Task<Status> write(DiskOffset offset, std::span<const ByteView> parts, WriteGuard& guard) {
    const std::size_t bytes = total_bytes(parts);
    if (bytes == 0 || bytes > max_bytes() || parts.size() > kMaxPartsPerCommand) {
      return write_in_pieces(offset, parts, guard);
    }
    return store(scsi::write(sectors(raw(offset)), sectors(bytes), parts), bytes, guard);
  }

  Task<Status> unmap(DiskOffset offset, std::uint64_t bytes, WriteGuard& guard) {
    const Call call(*this);
    Status status = co_await learn_unmap_limit();
    for (Range rest{sectors(raw(offset)), sectors(raw(offset) + bytes)};
         status.ok() && !rest.empty(); rest.begin += unmap_limit_sectors_) {
      const scsi::UnmapRequest request(rest.begin, std::min(rest.size(), unmap_limit_sectors_));
      status = co_await store(request.command(), 0, guard);
    }
    co_return status;
  }

  Task<Status> write_heartbeat(DiskOffset offset, ByteView data) {
    const Call call(*this);
    Status status = co_await connection_.until_ready();
    const std::uint64_t generation = connection_.generation();
    while (status.ok() && !data.empty()) {
      const ByteView piece = data.first(std::min(data.size(), max_bytes()));
      const ScsiCommand command =
          scsi::write(sectors(raw(offset)), sectors(piece.size()), {&piece, 1});
      const Result<Attempt> attempt = co_await send_in(generation, command, Kind::kHarmless);
      if (!attempt.ok()) co_return attempt.error();
      if (generation != connection_.generation()) co_return ended();
      status = outcome_of_transfer(*attempt, "write");
      offset = offset + piece.size();
      data = data.subspan(piece.size());
    }
    co_return status;
  }

  Task<Status> flush() {
    const Call call(*this);
    // One that is already under way may have started before the caller's writes ended.
    const std::uint64_t needed = flushes_started_ + 1;
    while (flushes_ended_ < needed) {
      if (flushes_started_ > flushes_ended_) {
        co_await flushed_.wait();
        continue;
      }
      ++flushes_started_;
      last_flush_ = co_await synchronize_cache();
      ++flushes_ended_;
      flushed_.notify_all();
    }
    co_return last_flush_;
  }

  template <typename T>
  Task<Result<T>> reserve_in(scsi::ReserveIn action, std::size_t reply_bytes,
                             Result<T> (*parse)(ByteView)) {
    Bytes buffer(reply_bytes);
    ByteView reply;
    const ScsiCommand command = scsi::reserve_in(action, buffer);
    const Status status = co_await fetch(command, Priority::kUrgent, &reply);
    if (!status.ok()) co_return status.error();
    co_return parse(reply);
  }

  Task<Result<std::vector<ReservationKey>>> keys() {
    return reserve_in(scsi::ReserveIn::kReadKeys, kKeysReplyBytes, &scsi::parse_keys);
  }

  Task<Status> reserve_out(scsi::ReserveOut action, ReservationKey victim,
                           std::uint64_t generation) {
    const Call call(*this);
    if (generation == connection_.generation()) {
      Status ready = co_await connection_.until_ready();
      if (!ready.ok()) co_return ready;
    }
    const scsi::ReserveOutRequest request(action, connection_.key(), victim);
    const Result<Attempt> attempt =
        co_await send_in(generation, request.command(), Kind::kReservation);
    if (!attempt.ok()) co_return attempt.error();
    if (!attempt->answered) {
      // Registering again takes the old session's right to carry the command out.
      Status ready = co_await connection_.until_ready();
      if (!ready.ok()) co_return ready;
      co_return Error{Errc::kOutcomeUnknown, "the session was lost during a reservation command"};
    }
    if (attempt->verdict == Verdict::kConflict) {
      co_await check_still_registered();
      co_return Error{Errc::kConflict, "the LUN's reservation or keys have changed"};
    }
    if (attempt->verdict != Verdict::kGood) {
      co_return scsi::to_error(attempt->reply, "change the reservation");
    }
    if (action == scsi::ReserveOut::kReserve && !connection_.settled()) {
      connection_.break_connection();
    }
    co_return Status{};
  }

  Task<Result<std::uint64_t>> measure() {
    const Call call(*this);
    co_return co_await connection_.measure();
  }

  Task<Status> barrier() {
    const Call call(*this);
    for (int round = 0;; ++round) {
      Status status = co_await connection_.until_ready();
      if (!status.ok()) co_return status;
      status = co_await connection_.reset_lun(round);
      if (status.ok()) co_return co_await connection_.wait_after_reset(std::nullopt);
      if (status.is(Errc::kRefused)) co_return status;
    }
  }

 private:
  // Keeps stop() waiting.
  class Call {
   public:
    explicit Call(Commands& owner) : owner_(owner) { ++owner_.calls_; }
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;
    ~Call() {
      if (--owner_.calls_ == 0) owner_.idle_.notify_all();
    }

   private:
    Commands& owner_;
  };

  [[nodiscard]] std::size_t max_bytes() const {
    return round_down(connection_.info().max_transfer_bytes, connection_.info().sector_bytes);
  }

  [[nodiscard]] std::uint64_t sectors(std::uint64_t bytes) const {
    INVARIANT(bytes % connection_.info().sector_bytes == 0);
    return bytes / connection_.info().sector_bytes;
  }

  [[nodiscard]] Error ended() const {
    return connection_.stopped() ? Connection::stopped_error() : generation_over();
  }

  Task<> pause_after(const Attempt& attempt, int& pauses) {
    const bool needed = attempt.verdict == Verdict::kRetryLater;
    return connection_.back_off(needed ? ++pauses : 0, kLongestRetryPause);
  }

  // A command that changes nothing. Without `reply`, it must fill its buffer.
  Task<Status> fetch(ScsiCommand command, Priority priority, ByteView* reply) {
    const Call call(*this);
    for (int pauses = 0;;) {
      if (!connection_.ready()) {
        Status ready = co_await connection_.until_ready();
        if (!ready.ok()) co_return ready;
      }
      const std::uint64_t generation = connection_.generation();
      Attempt attempt;
      {
        Window::Slot slot(window_, command.data_in.size());
        if (priority == Priority::kQueued) co_await slot;
        if (generation != connection_.generation()) continue;
        attempt = co_await connection_.send(command, Kind::kHarmless);
      }
      // Covol's own reservation never forbids a read, so registering again would not help.
      if (attempt.verdict == Verdict::kConflict) co_return scsi::to_error(attempt.reply, "read");
      if (is_final(attempt) && generation == connection_.generation()) {
        if (reply == nullptr || attempt.verdict != Verdict::kGood) {
          co_return outcome_of_transfer(attempt, "read");
        }
        *reply = received(command, attempt.reply);
        co_return Status{};
      }
      co_await pause_after(attempt, pauses);
    }
  }

  Task<Status> store(ScsiCommand command, std::size_t bytes, WriteGuard& guard) {
    const Call call(*this);
    for (int pauses = 0;;) {
      // This comes before the guard, whose failure must not end a write that is still in doubt.
      if (!connection_.ready() || !connection_.settled()) {
        Status settled = co_await connection_.until_settled();
        if (!settled.ok()) co_return settled;
      }
      if (!guard.is_open()) {
        Status opened = co_await guard.wait_until_open();
        if (!opened.ok()) co_return opened;
        continue;
      }
      Attempt attempt;
      {
        Window::Slot slot(window_, bytes);
        co_await slot;
        if (!connection_.ready() || !connection_.settled() || !guard.is_open()) continue;
        attempt = co_await connection_.send(command, Kind::kWrite);
      }
      if (is_final(attempt)) co_return outcome_of_transfer(attempt, "write");
      co_await pause_after(attempt, pauses);
    }
  }

  // Repeats a command only while the target asks for that and `generation` lasts.
  Task<Result<Attempt>> send_in(std::uint64_t generation, ScsiCommand command, Kind kind) {
    for (int pauses = 0; connection_.ready() && generation == connection_.generation();) {
      const Attempt attempt = co_await connection_.send(command, kind);
      if (is_final(attempt) || !attempt.answered || attempt.verdict == Verdict::kConflict) {
        co_return attempt;
      }
      co_await pause_after(attempt, pauses);
    }
    co_return ended();
  }

  Task<Status> read_in_pieces(DiskOffset offset, Scatter data, Priority priority) {
    const Call call(*this);
    std::vector<Task<Status>> pieces;
    for (std::size_t at = 0; at < data.size(); at += max_bytes()) {
      const Scatter piece = data.subspan(at, std::min(max_bytes(), data.size() - at));
      pieces.push_back(read(offset + at, piece, priority));
    }
    Status status = co_await run_all(loop_, std::move(pieces));
    co_return status;
  }

  Task<Status> write_in_pieces(DiskOffset offset, std::span<const ByteView> parts,
                               WriteGuard& guard) {
    const Call call(*this);
    const auto pieces = split_write(parts, connection_.info().sector_bytes, max_bytes());
    for (;;) {
      const std::uint64_t losses = connection_.cache_losses();
      std::vector<Task<Status>> writes;
      DiskOffset at = offset;
      for (const std::vector<ByteView>& piece : pieces) {
        writes.push_back(write(at, piece, guard));
        at = at + total_bytes(piece);
      }
      Status status = co_await run_all(loop_, std::move(writes));
      // The caller's flush will vouch for all of it, also for pieces that ended before a loss.
      if (!status.ok() || losses == connection_.cache_losses()) co_return status;
    }
  }

  Task<Status> learn_unmap_limit() {
    if (unmap_limit_sectors_ > 0) co_return Status{};
    Bytes buffer(kShortReplyBytes);
    ByteView reply;
    const ScsiCommand command = scsi::inquiry(scsi::VpdPage::kBlockLimits, buffer);
    Status status = co_await fetch(command, Priority::kQueued, &reply);
    if (!status.ok()) co_return status;
    unmap_limit_sectors_ =
        std::min(scsi::parse_max_unmap_sectors(reply), sectors(kLargestUnmapBytes));
    if (unmap_limit_sectors_ == 0) co_return Error{Errc::kUnsupported, "the LUN offers no UNMAP"};
    co_return Status{};
  }

  Task<Status> synchronize_cache() {
    for (int pauses = 0;;) {
      Status ready = co_await connection_.until_ready();
      if (!ready.ok()) co_return ready;
      const Attempt attempt = co_await connection_.send(scsi::synchronize_cache(), Kind::kHarmless);
      if (attempt.verdict == Verdict::kGood) co_return Status{};
      if (attempt.verdict == Verdict::kFailed) {
        const Error error = scsi::to_error(attempt.reply, "flush its cache");
        if (error.code == Errc::kUnsupported && !connection_.cache_may_be_volatile()) {
          co_return Status{};
        }
        // The target may have dropped what it could not write, so a later success proves nothing.
        connection_.count_cache_loss();
        co_return error;
      }
      co_await pause_after(attempt, pauses);
    }
  }

  // A refused reservation command mostly means a lost race, which is no reason to register again.
  Task<> check_still_registered() {
    const Result<std::vector<ReservationKey>> listed = co_await keys();
    if (!listed.ok()) co_return;
    const auto own = static_cast<std::size_t>(std::ranges::count(*listed, connection_.key()));
    if (own < connection_.registration_count()) connection_.break_connection();
  }

  Loop& loop_;
  Connection connection_;
  Window window_;
  std::size_t calls_ = 0;
  Condition idle_;
  std::uint64_t unmap_limit_sectors_ = 0;

  std::uint64_t flushes_started_ = 0;
  std::uint64_t flushes_ended_ = 0;
  Status last_flush_;
  Condition flushed_;
};

Lun::Lun(Loop& loop, PathSource& paths, LunInfo info, ReservationKey key)
    : commands_(std::make_unique<Commands>(loop, paths, std::move(info), key)) {}
Lun::~Lun() = default;

void Lun::start(bool predecessor_in_doubt) { commands_->connection().start(predecessor_in_doubt); }
Task<> Lun::unregister() { return commands_->unregister(); }
Task<Status> Lun::release() { return commands_->release(); }
Task<> Lun::stop() { return commands_->stop(); }

bool Lun::stranded() const { return commands_->connection().stranded(); }
Task<> Lun::suspend() { return commands_->connection().suspend(); }
void Lun::resume() { commands_->connection().resume(); }
bool Lun::suspended() const { return commands_->connection().suspended(); }
Prospect Lun::prospect() const { return commands_->connection().prospect(); }

const LunInfo& Lun::info() const { return commands_->connection().info(); }
ReservationKey Lun::key() const { return commands_->connection().key(); }
bool Lun::ready() const { return commands_->connection().ready(); }
bool Lun::settled() const { return commands_->connection().settled(); }
std::uint64_t Lun::generation() const { return commands_->connection().generation(); }
std::uint64_t Lun::cache_losses() const { return commands_->connection().cache_losses(); }
bool Lun::cache_may_be_volatile() const { return commands_->connection().cache_may_be_volatile(); }
std::vector<PathState> Lun::paths() const { return commands_->connection().paths(); }
Condition& Lun::changed() { return commands_->connection().changed(); }

Task<Status> Lun::read_into(DiskOffset offset, Scatter data) {
  return commands_->read(offset, data, Priority::kQueued);
}

Task<Status> Lun::read_urgently(DiskOffset offset, ByteSpan data) {
  return commands_->read(offset, data, Priority::kUrgent);
}

Task<Status> Lun::write(DiskOffset offset, std::span<const ByteView> parts, WriteGuard& guard) {
  return commands_->write(offset, parts, guard);
}

Task<Status> Lun::unmap(DiskOffset offset, std::uint64_t bytes, WriteGuard& guard) {
  return commands_->unmap(offset, bytes, guard);
}

Task<Status> Lun::write_heartbeat(DiskOffset offset, ByteView data) {
  return commands_->write_heartbeat(offset, data);
}

Task<Status> Lun::flush() { return commands_->flush(); }

Task<Result<std::uint64_t>> Lun::measure() { return commands_->measure(); }

void Lun::expect_size(std::uint64_t size_bytes) { commands_->connection().expect_size(size_bytes); }

Task<Result<std::optional<Reservation>>> Lun::reservation() {
  return commands_->reserve_in(scsi::ReserveIn::kReadReservation, kReservationReplyBytes,
                               &scsi::parse_reservation);
}

Task<Result<std::vector<ReservationKey>>> Lun::keys() { return commands_->keys(); }

Task<Status> Lun::reserve(std::uint64_t generation) {
  return commands_->reserve_out(scsi::ReserveOut::kReserve, {}, generation);
}

Task<Status> Lun::preempt(ReservationKey victim, std::uint64_t generation) {
  INVARIANT(victim != key());
  return commands_->reserve_out(scsi::ReserveOut::kPreempt, victim, generation);
}

void Lun::set_barrier_wait(Duration wait) { commands_->connection().set_barrier_wait(wait); }

Task<Status> Lun::barrier() { return commands_->barrier(); }

}  // namespace covol
