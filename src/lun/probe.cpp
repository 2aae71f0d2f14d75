#include "lun/probe.h"

#include <algorithm>

#include "lun/queries.h"
#include "lun/scsi.h"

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
  co_return without_doubt(std::move(info));
}

}  // namespace

Task<Result<std::unique_ptr<LunProbe>>> LunProbe::open(Loop& loop, PathSource& paths,
                                                       std::string lun_id) {
  Error failure{Errc::kNotFound, "no path leads to the LUN; configure an iSCSI portal"};
  for (std::size_t index = 0; index < paths.path_count(); ++index) {
    Result<std::unique_ptr<ScsiPath>> path = co_await paths.open(index, SessionRole::kProbe);
    Status status = status_of(path);
    if (path.ok()) {
      Result<LunInfo> info = co_await identify(loop, paths, **path, lun_id);
      if (info.ok()) {
        co_return std::unique_ptr<LunProbe>(new LunProbe(loop, std::move(*path), std::move(*info)));
      }
      status = info.error().within(paths.describe(index));
    }
    // A portal that could not be asked says more than one that lacks the LUN.
    if (failure.code == Errc::kNotFound) failure = status.error();
  }
  co_return failure;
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
