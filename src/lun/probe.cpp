#include "lun/probe.h"

#include <algorithm>

#include "lun/alua.h"
#include "lun/queries.h"
#include "lun/scsi.h"
#include "runtime/sync.h"

namespace covol {
namespace {

// A probe changes nothing, so a lost session leaves nothing in doubt.
template <typename T>
Result<T> without_doubt(Result<T> result) {
  if (result.is(Errc::kOutcomeUnknown)) return Error{Errc::kUnreachable, result.error().message};
  return result;
}

Task<Result<LunInfo>> identify(Loop& loop, PathSource& paths, ScsiPath& path, std::string lun_id) {
  const SessionDeadline deadline(loop, path);
  Result<LunInfo> info = co_await read_lun_info(loop, path, lun_id, paths.transfer_cap_bytes());
  if (!info.ok()) co_return without_doubt(std::move(info));
  const Result<std::optional<PortAccess>> access = co_await read_port_access(loop, path);
  if (!access.ok()) co_return without_doubt<LunInfo>(access.error());
  if (!carries_io(access->value_or(PortAccess::kOptimized))) {
    co_return Error{Errc::kUnreachable, "its port is not active for the LUN; check the array"};
  }
  co_return info;
}

// Tries the paths in order, each with a head start on the next, until one works.
class PathRace {
 public:
  PathRace(Loop& loop, PathSource& paths, std::string lun_id)
      : loop_(loop), paths_(paths), lun_id_(std::move(lun_id)), changed_(loop) {}

  Task<> run(Cancellation cancellation) {
    Gate attempts(loop_);
    for (std::size_t index = 0; index < paths_.path_count() && !path; ++index) {
      const Cancellation login = logins_.emplace_back();
      cancellation.on_cancel([login] { login.cancel(); });
      attempts.spawn(attempt(index));
      if (attempts.running() > 0) co_await changed_.wait_for(kHeadStart);
    }
    co_await attempts.drain();
  }

  std::unique_ptr<ScsiPath> path;
  LunInfo info;
  Error failure{Errc::kNotFound, "no path leads to the LUN; configure an iSCSI portal"};

 private:
  static constexpr Duration kHeadStart = std::chrono::milliseconds(100);

  Task<> attempt(std::size_t index) {
    Result<std::unique_ptr<ScsiPath>> opened =
        co_await paths_.open(index, SessionRole::kProbe, logins_[index]);
    Status status = status_of(opened);
    if (opened.ok()) {
      Result<LunInfo> found = co_await identify(loop_, paths_, **opened, lun_id_);
      if (!found.ok()) {
        status = found.error().within(paths_.describe(index));
      } else if (!path) {
        path = std::move(*opened);
        info = std::move(*found);
        cancel_all_but(index);
      }
    }
    // A portal that could not be asked says more than one that lacks the LUN.
    if (!status.ok() && failure.code == Errc::kNotFound) failure = status.error();
    changed_.notify_all();
  }

  void cancel_all_but(std::size_t winner) const {
    for (std::size_t index = 0; index < logins_.size(); ++index) {
      if (index != winner) logins_[index].cancel();
    }
  }

  Loop& loop_;
  PathSource& paths_;
  std::string lun_id_;
  std::vector<Cancellation> logins_;
  Condition changed_;
};

}  // namespace

Task<Result<std::unique_ptr<LunProbe>>> LunProbe::open(Loop& loop, PathSource& paths,
                                                       std::string lun_id) {
  return open(loop, paths, std::move(lun_id), {});
}

Task<Result<std::unique_ptr<LunProbe>>> LunProbe::open(Loop& loop, PathSource& paths,
                                                       std::string lun_id,
                                                       Cancellation cancellation) {
  PathRace race(loop, paths, std::move(lun_id));
  co_await race.run(std::move(cancellation));
  if (!race.path) co_return race.failure;
  co_return std::unique_ptr<LunProbe>(
      new LunProbe(loop, std::move(race.path), std::move(race.info)));
}

LunProbe::LunProbe(Loop& loop, std::unique_ptr<ScsiPath> path, LunInfo info)
    : loop_(loop), path_(std::move(path)), info_(std::move(info)) {}

LunProbe::~LunProbe() { path_->close(); }

const LunInfo& LunProbe::info() const { return info_; }

Task<Status> LunProbe::read(DiskOffset offset, ByteSpan data) {
  const std::uint64_t sector_bytes = info_.sector_bytes;
  INVARIANT(raw(offset) % sector_bytes == 0 && data.size() % sector_bytes == 0);
  while (!data.empty()) {
    const ByteSpan piece = data.first(std::min<std::size_t>(data.size(), info_.max_transfer_bytes));
    const ScsiCommand command =
        scsi::read(raw(offset) / sector_bytes, piece.size() / sector_bytes, piece);
    const SessionDeadline deadline(loop_, *path_);
    const Result<ByteView> got = co_await ask(loop_, *path_, command, "read");
    if (!got.ok()) co_return status_of(without_doubt(got));
    if (got->size() != piece.size()) co_return scsi::short_transfer();
    offset = offset + piece.size();
    data = data.subspan(piece.size());
  }
  co_return Status{};
}

Task<Result<std::vector<ReservationKey>>> LunProbe::keys() {
  const SessionDeadline deadline(loop_, *path_);
  Result<std::vector<ReservationKey>> found = co_await read_keys(loop_, *path_);
  co_return without_doubt(std::move(found));
}

Task<Result<std::optional<Reservation>>> LunProbe::reservation() {
  const SessionDeadline deadline(loop_, *path_);
  Result<std::optional<Reservation>> found = co_await read_reservation(loop_, *path_);
  co_return without_doubt(std::move(found));
}

}  // namespace covol
