// The settings in the registry: their keys, defaults and limits. A stored value that this release
// cannot read counts as the default.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cluster/registry.h"
#include "tools/unmap_fencing.h"

namespace covol {

// The reason that states and events give.
inline constexpr const char* kAdministratorAsked = "an administrator asked for it";

inline constexpr Duration kLongestSetting = std::chrono::minutes(10);

struct SettingReport {
  std::string key;
  std::string value;
  std::string default_value;
  std::string meaning;
};

struct VolumeSettings {
  std::string volume;
  std::vector<SettingReport> settings;  // In order of key.
  UnmapFencing unmap = UnmapFencing::kUnknown;
};

// In order of key.
std::vector<SettingReport> cluster_settings(const Registry& registry);
Result<SettingReport> cluster_setting(const Registry& registry, std::string_view key);
Duration dead_after(const Registry& registry);
Duration barrier_wait(const Registry& registry);

VolumeSettings volume_settings(const VolumeEntry& volume);
Result<SettingReport> volume_setting(const VolumeEntry& volume, std::string_view key);
bool is_redirected(const VolumeEntry& volume);
// Never unless validation has shown that the fence stops UNMAP.
bool unmaps(const VolumeEntry& volume);
// The size of the volume's read cache on a node. If all of the node's caches would come to more
// than `limit_bytes`, each is cut in proportion.
std::uint64_t cache_bytes(const Registry& registry, const VolumeEntry& volume,
                          std::uint64_t limit_bytes);

// Changes, like those of registry.h.
Status set_cluster_setting(Registry& registry, std::string_view key, std::string_view value);
Status set_volume_setting(Registry& registry, const Uuid& volume, std::string_view key,
                          std::string_view value);
Status set_redirected(Registry& registry, const Uuid& volume, bool redirected);
// What validation found. Does nothing if the volume is gone.
void set_unmap_fencing(Registry& registry, const Uuid& volume, UnmapFencing unmap);

}  // namespace covol
