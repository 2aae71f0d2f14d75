// What a volume tells administrators has happened. Only the node that decided a thing reports it.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/types.h"

namespace covol {

// These numbers are stored, and travel between nodes: add at the end.
enum class EventKind : std::uint8_t {
  kTookOver,
  kAdmitted,
  kLeft,
  kEvicted,
  kDirect,  // This and the next four: the node's mode has changed.
  kBlockRedirected,
  kFileRedirected,
  kPaused,
  kUnavailable,
  kPathDown,
  kPathUp,
  kRestarted,
  kRefusedSpace,
};

struct VolumeEvent {
  EventKind kind = EventKind::kTookOver;
  NodeId node{};  // Whom it happened to.
  std::string reason;
  std::optional<NodeId> former_owner;  // For kTookOver.
};

// Called on the volume's loop. It must not wait.
using EventSink = std::function<void(VolumeEvent)>;

}  // namespace covol
