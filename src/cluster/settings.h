// The settings in the registry: their keys, defaults and limits. A stored value that this release
// cannot read counts as the default.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cluster/registry.h"

namespace covol {

// The reason that states and events give.
inline constexpr const char* kAdministratorAsked = "an administrator asked for it";

struct SettingReport {
  std::string key;
  std::string value;
  std::string default_value;
  std::string meaning;
};

// In order of key.
std::vector<SettingReport> cluster_settings(const Registry& registry);
Result<SettingReport> cluster_setting(const Registry& registry, std::string_view key);
Duration dead_after(const Registry& registry);
Duration barrier_wait(const Registry& registry);
bool is_redirected(const VolumeEntry& volume);

// Changes, like those of registry.h.
Status set_cluster_setting(Registry& registry, std::string_view key, std::string_view value);
Status set_redirected(Registry& registry, const Uuid& volume, bool redirected);

}  // namespace covol
