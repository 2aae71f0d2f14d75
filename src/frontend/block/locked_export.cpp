#include "frontend/block/locked_export.h"

#include <fmt/core.h>

#include "base/log.h"
#include "base/text.h"

namespace covol {
namespace {

using namespace std::chrono_literals;

constexpr Duration kRoutineInterval = 1s;
// While a migration is under way, and while a guest waits for it to end.
constexpr Duration kMigrationInterval = 50ms;
constexpr Duration kHeldWriteInterval = 10ms;

constexpr std::string_view kRemedy =
    "stop the programs that used it, then remove the export and add it again";
constexpr const char* kTakenOver = "an incoming export has taken over; remove this one";

}  // namespace

class LockedExport::User final : public AttachedDisk {
 public:
  User(LockedExport& disk, DiskShape shape, Tether tether)
      : disk_(disk), shape_(shape), tether_(std::move(tether)) {
    used_ = disk_.expected_ > 0;
    if (used_) --disk_.expected_;
    disk_.users_.push_back(this);
    disk_.leave_note();
    disk_.poke();
  }
  ~User() override { disk_.leave(*this); }

  [[nodiscard]] DiskShape shape() const override { return shape_; }
  void sign_off() override { signed_off_ = true; }
  void abandon() override {
    abandoned_ = true;
    disk_.changed_.notify_all();
  }

  Task<Status> read(std::uint64_t offset, Scatter data) override {
    return disk_.has_ended() ? refuse() : device().read(offset, data);
  }
  Task<Status> write(std::uint64_t offset, Gather data) override {
    return change(device().write(offset, data));
  }
  Task<Status> zero(Range bytes, Zeroing zeroing) override {
    return change(device().zero(bytes, zeroing));
  }
  Task<Status> discard(Range bytes) override { return change(device().discard(bytes)); }
  Task<Status> flush() override { return disk_.has_ended() ? refuse() : device().flush(); }
  Task<Status> come_to_rest() override {
    Status flushed = co_await flush();
    const bool has_flag = disk_.spec_.keeps_flag && disk_.state_ == ExportState::kServing;
    if (flushed.ok() && has_flag) flushed = co_await disk_.set_flag(false);
    co_return flushed;
  }
  Task<Result<std::vector<Stretch>>> stretches(Range bytes) override {
    return device().stretches(bytes);
  }

  void expel() const { tether_.expel(); }
  void freeze() const { tether_.freeze(); }
  [[nodiscard]] bool abandoned() const { return abandoned_; }
  [[nodiscard]] bool is_winding_down() const {
    return !signed_off_ && (abandoned_ || tether_.is_broken());
  }
  [[nodiscard]] bool may_come_back() const { return used_ && !signed_off_; }

 private:
  Task<Status> refuse() { co_return disk_.check_admits(); }

  FileDevice& device() {
    used_ = true;
    return disk_.file_->device;
  }

  Task<Status> change(Task<Status> task) {
    if (disk_.state_ == ExportState::kServing && !disk_.must_raise_flag()) {
      if (!disk_.unflushed_ || disk_.awaits_first_write_) {
        disk_.unflushed_ = true;
        disk_.awaits_first_write_ = false;
        disk_.leave_note();
      }
      return task;
    }
    return change_when_allowed(std::move(task));
  }

  Task<Status> change_when_allowed(Task<Status> task) {
    Status allowed = co_await disk_.await_right_to_write(*this);
    if (allowed.ok() && disk_.must_raise_flag()) allowed = co_await disk_.set_flag(true);
    if (!allowed.ok()) co_return allowed;
    Task<Status> changing = change(std::move(task));
    co_return co_await changing;
  }

  LockedExport& disk_;
  DiskShape shape_;
  Tether tether_;
  bool used_ = false;
  bool signed_off_ = false;
  bool abandoned_ = false;
};

LockedExport::LockedExport(Loop& loop, Client& client, FileExportSpec spec)
    : loop_(loop),
      client_(client),
      spec_(std::move(spec)),
      flag_(loop, client, spec_.inode),
      awaits_first_write_(spec_.mark == ExportMark::kIncoming && !spec_.read_only),
      turn_(loop),
      changed_(loop),
      wake_(loop),
      keeper_(loop) {
  if (inherit()) return;
  if (spec_.mark == ExportMark::kInUse) {
    fail("its locks were lost while it was in use, and writes may have been");
  } else if (spec_.mark == ExportMark::kHandedOver) {
    enter(ExportState::kHandedOver, kTakenOver);
  }
}

ExportStatus LockedExport::status() const { return {state_, reason_, users_.size(), size_bytes_}; }

bool LockedExport::is_relied_on() const {
  return !users_.empty() || expected_ > 0 || client_vanished_ || unflushed_;
}

bool LockedExport::has_ended() const {
  return state_ == ExportState::kFailed || state_ == ExportState::kHandedOver;
}

bool LockedExport::is_anyone_winding_down() const {
  return std::ranges::any_of(users_, &User::is_winding_down);
}

ExportMark LockedExport::due_mark() const {
  if (state_ == ExportState::kHandedOver) return ExportMark::kHandedOver;
  if (state_ == ExportState::kFailed || is_relied_on()) return ExportMark::kInUse;
  return awaits_first_write_ ? ExportMark::kIncoming : ExportMark::kIdle;
}

Error LockedExport::refusal_for(const HeldLock& rival) const {
  const Process& process = rival.lock.process;
  return {Errc::kRefused,
          fmt::format("the file is in use by {} (process {}) on {}", printable(process.name),
                      process.id, spec_.name_of_node(rival.node))};
}

void LockedExport::enter(ExportState state, std::string reason) {
  state_ = state;
  reason_ = std::move(reason);
  leave_note();
  changed_.notify_all();
}

void LockedExport::fail(std::string cause) {
  failure_ = std::move(cause);
  enter(ExportState::kFailed, fmt::format("{}; {}", failure_, kRemedy));
  log::error("export {} has failed: {}", spec_.name, reason_);
}

void LockedExport::poke() {
  poked_ = true;
  wake_.notify_all();
}

Task<Status> LockedExport::store(ExportMark mark) {
  if (mark == spec_.mark && !mark_in_doubt_) co_return Status{};
  const Status stored = co_await spec_.store_mark(mark);
  mark_in_doubt_ = !stored.ok();
  if (stored.ok()) spec_.mark = mark;
  co_return stored;
}

// --- The file and its locks

Task<Status> LockedExport::open_file() {
  const Result<Attributes> found = co_await client_.attributes(spec_.inode);
  if (!found.ok()) co_return found.error();
  if (!found->is(kTypeRegular)) co_return Error{Errc::kInvalidArgument, "it is not a regular file"};
  size_bytes_ = found->size_bytes;

  const OpenMode mode{.writable = !spec_.read_only, .keeper = HandleKeeper::kExport};
  const Result<OpenedFile> opened = co_await client_.open(spec_.inode, mode);
  if (!opened.ok()) co_return opened.error();
  use_handle(opened->handle);
  Task<Status> locking = awaits_first_write_ ? become_incoming() : claim();
  const Status locked = co_await locking;
  if (!locked.ok()) close_file();
  co_return locked;
}

void LockedExport::use_handle(HandleId handle) {
  file_ = std::make_unique<OpenFile>(handle, FileDevice(client_, handle),
                                     ImageLocks(client_, handle, spec_.name));
}

void LockedExport::close_file() {
  if (file_) client_.close(file_->handle);
  file_.reset();
}

Task<Status> LockedExport::claim() {
  const Result<ImageLocks::Rival> rival =
      co_await file_->locks.claim(spec_.read_only ? ImageUse::kRead : ImageUse::kWrite);
  if (!rival.ok()) co_return rival.error();
  if (const ImageLocks::Rival& found = *rival; found) co_return refusal_for(*found);
  if (awaits_first_write_ && spec_.keeps_flag) {
    Status sound = co_await check_predecessor();
    if (!sound.ok()) co_return sound;
  }
  file_->locks.retract(Notice::kIncoming);
  file_->locks.retract(Notice::kWriteWaits);
  enter(ExportState::kServing, {});
  co_return Status{};
}

Task<Status> LockedExport::check_predecessor() {
  const Result<bool> raised = co_await flag_.is_raised();
  if (!raised.ok() || !*raised) co_return status_of(raised);
  fail("the export that it follows has ended without a flush, so writes may have been lost");
  co_return Error{Errc::kIo, reason_};
}

Task<Status> LockedExport::become_incoming() {
  const Status posted = co_await file_->locks.post(Notice::kIncoming);
  if (!posted.ok()) co_return posted;
  // In this order, or the next process could take it that it has the locks.
  enter(ExportState::kIncoming, {});
  file_->locks.release();
  co_return Status{};
}

void LockedExport::check_standing() {
  if (!file_ || has_ended() || frozen_) return;
  const Status standing = file_->locks.standing();
  if (standing.ok()) return;
  if (is_relied_on()) {
    fail(standing.error().message + (unflushed_ ? ", so writes may have been lost" : ""));
  } else {
    close_file();
    enter(ExportState::kWaiting, standing.error().message);
  }
}

Task<> LockedExport::flush_leftovers() {
  if (!unflushed_ || has_ended()) co_return;
  const Status flushed = co_await file_->device.flush();
  if (flushed.ok()) {
    unflushed_ = false;
    leave_note();
  } else {
    fail("its last writes could not be flushed, and may have been lost: " +
         flushed.error().message);
  }
}

// --- The background task

Task<> LockedExport::keep() {
  while (!closing_) {
    poked_ = false;
    const Duration interval = co_await take_turn();
    // Uneven, or two rivals for the locks could keep each other out for ever.
    const Duration pause = interval - Duration(loop_.random() % (interval.count() / 2));
    if (!poked_ && !closing_) co_await wake_.wait_for(pause);
  }
}

Task<Duration> LockedExport::take_turn() {
  const Semaphore::Permit turn = co_await turn_.acquire();
  Duration interval = kRoutineInterval;
  if (closing_) co_return interval;
  give_up_on_expected();
  check_standing();
  if (state_ == ExportState::kWaiting) {
    const Status opened = co_await open_file();
    if (!opened.ok()) reason_ = opened.error().message;
  } else if (state_ == ExportState::kIncoming) {
    interval = co_await try_to_take_over();
  } else if (state_ == ExportState::kServing && users_.empty() && expected_ == 0 &&
             !spec_.read_only) {
    interval = co_await tend_unused();
  }
  if (has_ended() && users_.empty()) close_file();
  // A failure leaves a mark that errs on the safe side, and the next turn tries again.
  std::ignore = co_await store(due_mark());
  co_return interval;
}

// Errors here and in tend_unused() are those of lost locks, which the next turn finds.
Task<Duration> LockedExport::try_to_take_over() {
  ImageLocks& locks = file_->locks;
  if (held_writes_ == 0) {
    locks.retract(Notice::kWriteWaits);
    reason_.clear();
    if (users_.empty()) co_return kRoutineInterval;
    // Of two incoming exports, only a write tells which one has the guest.
    const Result<bool> another = co_await locks.is_posted(Notice::kIncoming);
    if (another.ok() && !*another) std::ignore = co_await claim();
    co_return kMigrationInterval;
  }
  const Status claimed = co_await claim();
  if (!claimed.ok() && !has_ended()) {
    reason_ = "writes are waiting: " + claimed.error().message;
    std::ignore = co_await locks.post(Notice::kWriteWaits);
  }
  co_return kHeldWriteInterval;
}

Task<Duration> LockedExport::tend_unused() {
  co_await flush_leftovers();
  if (has_ended()) co_return kRoutineInterval;
  if (awaits_first_write_) {
    // The migration has come to nothing, and its source needs the locks back. A client that
    // vanished may have been the running guest, which must not come back to a changed disk.
    if (client_vanished_) {
      fail("its client vanished before its first write, as when a migration fails");
    } else {
      std::ignore = co_await become_incoming();
    }
    co_return kRoutineInterval;
  }
  const Result<bool> incoming = co_await file_->locks.is_posted(Notice::kIncoming);
  if (!incoming.ok() || !*incoming) co_return kRoutineInterval;
  const Result<bool> wanted = co_await file_->locks.is_posted(Notice::kWriteWaits);
  if (wanted.ok() && *wanted) {
    log::info("export {} hands its file over to an incoming export", spec_.name);
    enter(ExportState::kHandedOver, kTakenOver);
  }
  co_return kMigrationInterval;
}

// --- Clients

Status LockedExport::check_admits() const {
  if (closing_ && !has_ended()) return Error{Errc::kStopped, "the export is being closed"};
  if (state_ == ExportState::kServing || state_ == ExportState::kIncoming) return {};
  return Error{Errc::kRefused, reason_};
}

Task<Result<Semaphore::Permit>> LockedExport::queue_up() {
  if (closing_) co_return check_admits().error();
  if (users_.size() + arriving_ >= kMaxClientsPerExport) {
    co_return Error{Errc::kRefused, fmt::format("the export has {} clients, which is the most",
                                                kMaxClientsPerExport)};
  }
  ++arriving_;
  // A client that reconnects sends its unanswered writes again, and then newer ones. The first
  // copies must not land after those.
  while (is_anyone_winding_down()) co_await changed_.wait();
  Semaphore::Permit turn = co_await turn_.acquire();
  --arriving_;
  changed_.notify_all();
  co_return turn;
}

Task<Result<DiskShape>> LockedExport::look_at_file() {
  if (!closing_) check_standing();
  for (;;) {
    if (!closing_ && state_ == ExportState::kWaiting) {
      const Status opened = co_await open_file();
      if (!opened.ok()) reason_ = opened.error().message;
    }
    if (const Status admits = check_admits(); !admits.ok()) co_return admits.error();
    const Result<Attributes> found = co_await client_.attributes(file_->handle);
    // That call waits out an eviction, and may then succeed although the handle is dead.
    check_standing();
    if (state_ == ExportState::kWaiting) continue;
    if (const Status admits = check_admits(); !admits.ok()) co_return admits.error();
    if (!found.ok()) co_return found.error();
    size_bytes_ = found->size_bytes;
    co_return DiskShape{size_bytes_, spec_.read_only};
  }
}

Task<Result<DiskShape>> LockedExport::describe() {
  const Result<Semaphore::Permit> turn = co_await queue_up();
  if (!turn.ok()) co_return turn.error();
  co_return co_await look_at_file();
}

Task<Result<std::unique_ptr<AttachedDisk>>> LockedExport::attach(Tether tether) {
  for (;;) {
    const Result<Semaphore::Permit> turn = co_await queue_up();
    if (!turn.ok()) co_return turn.error();
    const Result<DiskShape> shape = co_await look_at_file();
    if (!shape.ok()) co_return shape.error();
    const Status stored = co_await store(ExportMark::kInUse);
    if (!stored.ok()) co_return stored.error().within("recording that the export is in use");
    // The locks may have been lost meanwhile, or a connection may have broken.
    check_standing();
    if (state_ == ExportState::kWaiting || is_anyone_winding_down()) continue;
    if (const Status admits = check_admits(); !admits.ok()) co_return admits.error();
    std::unique_ptr<AttachedDisk> user = std::make_unique<User>(*this, *shape, std::move(tether));
    co_return user;
  }
}

Task<Status> LockedExport::await_right_to_write(const User& user) {
  if (held_writes_++ == 0) poke();
  while (state_ == ExportState::kIncoming && !closing_ && !user.abandoned()) {
    co_await changed_.wait();
  }
  --held_writes_;
  if (user.abandoned()) co_return Error{Errc::kStopped, "the client has gone"};
  co_return check_admits();
}

bool LockedExport::must_raise_flag() const { return spec_.keeps_flag && !flag_.was_raised_here(); }

Task<Status> LockedExport::set_flag(bool raised) {
  return flag_.set(raised, [this] { return file_->locks.standing(); });
}

void LockedExport::leave(const User& user) {
  client_vanished_ = client_vanished_ || user.may_come_back();
  std::erase(users_, &user);
  leave_note();
  changed_.notify_all();
  poke();
}

void LockedExport::freeze() {
  closing_ = frozen_ = true;
  for (const User* user : users_) user->freeze();
}

Task<Status> LockedExport::close(bool force) {
  if (!force && !closing_ && !users_.empty()) {
    co_return Error{Errc::kRefused,
                    fmt::format("export {} has {} connected", spec_.name,
                                users_.size() == 1 ? std::string("a client")
                                                   : fmt::format("{} clients", users_.size()))};
  }
  if (closed_) co_return Status{};
  closing_ = true;
  changed_.notify_all();
  poke();
  for (const User* user : users_) user->expel();
  while (!users_.empty() || arriving_ > 0) co_await changed_.wait();
  co_await keeper_.drain();

  const Semaphore::Permit turn = co_await turn_.acquire();
  if (!closed_) {
    co_await flush_leftovers();
    close_file();
    std::ignore = co_await store(due_mark());
    closed_ = true;
  }
  if (state_ != ExportState::kFailed) co_return Status{};
  co_return Error{Errc::kIo, fmt::format("it has failed: {}; stop the programs that used it, or "
                                         "they may reconnect to a new export, then remove it again",
                                         failure_)};
}

}  // namespace covol
