#include "volume/chronicle.h"

#include "base/log.h"

namespace covol {
namespace {

std::pair<EventKind, std::string_view> event_for(VolumeMode mode) {
  switch (mode) {
    case VolumeMode::kDirect:
      return {EventKind::kDirect, "direct I/O"};
    case VolumeMode::kBlockRedirected:
      return {EventKind::kBlockRedirected, "block-redirected"};
    case VolumeMode::kFileRedirected:
      return {EventKind::kFileRedirected, "file-redirected"};
    case VolumeMode::kPaused:
      return {EventKind::kPaused, "I/O waits"};
    case VolumeMode::kUnavailable:
      break;
  }
  return {EventKind::kUnavailable, "unavailable"};
}

}  // namespace

void Chronicle::observe(const VolumeState& state) {
  for (const PathState& path : state.paths) observe(path);
  if (state.mode == mode_) return;
  mode_ = state.mode;
  since_ = state.since;
  const auto [kind, words] = event_for(mode_);
  std::string reason;
  if (mode_ == VolumeMode::kDirect) {
    log::info("{}: {}", config_.name, words);
  } else {
    if (!state.reasons.empty()) reason = state.reasons.front();
    log::warning("{}: {}: {}", config_.name, words, reason);
  }
  config_.record({kind, config_.self, std::move(reason)});
}

void Chronicle::observe(const PathState& path) {
  if (path.up) {
    if (down_portals_.erase(path.portal) == 0) return;
    config_.record({EventKind::kPathUp, config_.self, "through the portal " + path.portal});
  } else if (!path.problem.empty() && down_portals_.insert(path.portal).second) {
    config_.record({EventKind::kPathDown, config_.self, path.problem});
  }
}

}  // namespace covol
