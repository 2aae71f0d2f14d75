// Follows a volume's state on this node, and reports each change of its mode or of a path.
#pragma once

#include <set>

#include "volume/volume.h"

namespace covol {

class Chronicle {
 public:
  // `config` must outlive the chronicle.
  Chronicle(const VolumeConfig& config, WallTime now) : config_(config), since_(now) {}

  void observe(const VolumeState& state);
  // As last observed.
  [[nodiscard]] VolumeMode mode() const { return mode_; }
  [[nodiscard]] WallTime since() const { return since_; }

 private:
  void observe(const PathState& path);

  const VolumeConfig& config_;
  VolumeMode mode_ = VolumeMode::kUnavailable;
  WallTime since_;
  std::set<std::string> down_portals_;
};

}  // namespace covol
