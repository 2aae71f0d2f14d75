#include "volume/preflight.h"

#include <fmt/core.h>

#include "format/label.h"
#include "format/layout.h"
#include "lun/probe.h"
#include "membership/heartbeat.h"

namespace covol {
namespace {

constexpr Duration kTwinWatch = 4 * kHeartbeatInterval;

Status check_label(const Result<Label>& label, const VolumeConfig& config) {
  if (label.is(Errc::kNotFound)) {
    return Error{Errc::kRefused,
                 "the LUN no longer holds a Covol label; check what the array presents there"};
  }
  if (!label.ok()) return label.error();
  if (label->volume != config.id || label->cluster != config.cluster) {
    return Error{Errc::kRefused,
                 fmt::format("the LUN now holds another Covol volume, \"{}\"; check what the array "
                             "presents there",
                             label->name)};
  }
  if (label->lun_id != config.lun_id) {
    return Error{Errc::kRefused, fmt::format("the LUN is a copy of {}, which is where the volume "
                                             "was made; present that LUN instead",
                                             label->lun_id)};
  }
  return {};
}

}  // namespace

Task<Result<Preflight>> run_preflight(Loop& loop, PathSource& paths, const VolumeConfig& config,
                                      Cancellation cancellation) {
  const Result<std::unique_ptr<LunProbe>> opened =
      co_await LunProbe::open(loop, paths, config.lun_id, cancellation);
  if (!opened.ok()) co_return opened.error();
  LunProbe& probe = **opened;
  if (probe.info().size_bytes < layout::kMinLunBytes) {
    co_return Error{Errc::kRefused, "the LUN has shrunk; restore its size on the array"};
  }
  const Result<Label> label = co_await read_label(probe);
  if (const Status ours = check_label(label, config); !ours.ok()) co_return ours.error();

  const Result<Slot> slot = co_await read_slot(probe, config.id, config.self);
  if (!slot.ok()) co_return slot.error();
  if (slot->process != 0 && !slot->stopped) {
    co_await sleep(loop, kTwinWatch);
    const Result<Slot> later = co_await read_slot(probe, config.id, config.self);
    if (!later.ok()) co_return later.error();
    if (*later != *slot) co_return twin_error();
  }
  co_return Preflight{probe.info(), *slot};
}

}  // namespace covol
