// A look at a LUN that changes nothing: one session, unregistered, that is never reopened.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "lun/disk.h"
#include "lun/lun_info.h"
#include "lun/path.h"
#include "runtime/loop.h"

namespace covol {

// Every call ends within a bounded time. Destroy the probe only when none is in flight.
class LunProbe final : public DiskReader {
 public:
  // Uses the first path that answers, can read and leads to `lun_id`; to any LUN, if that is empty.
  static Task<Result<std::unique_ptr<LunProbe>>> open(Loop& loop, PathSource& paths,
                                                      std::string lun_id);
  // Cancelling fails this call, or the probe's, at once.
  static Task<Result<std::unique_ptr<LunProbe>>> open(Loop& loop, PathSource& paths,
                                                      std::string lun_id,
                                                      Cancellation cancellation);
  ~LunProbe() override;

  [[nodiscard]] const LunInfo& info() const;
  Task<Status> read(DiskOffset offset, ByteSpan data) override;
  // One entry per registration, so a key may repeat.
  Task<Result<std::vector<ReservationKey>>> keys();
  Task<Result<std::optional<Reservation>>> reservation();

 private:
  LunProbe(Loop& loop, std::unique_ptr<ScsiPath> path, LunInfo info);

  Loop& loop_;
  std::unique_ptr<ScsiPath> path_;
  LunInfo info_;
};

}  // namespace covol
