#include "cluster/settings.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <span>

#include "base/spelling.h"
#include "base/text.h"
#include "base/units.h"
#include "cluster/names.h"

namespace covol {
namespace {

constexpr std::string_view kBarrierWaitKey = "barrier_wait";
constexpr std::string_view kCacheKey = "cache";
constexpr std::string_view kCacheSizeKey = "cache_size";
constexpr std::string_view kDeadAfterKey = "dead_after";
constexpr std::string_view kUnmapKey = "unmap";
// Stored among a volume's settings, but not changed like them.
constexpr std::string_view kRedirectKey = "redirect";
constexpr std::string_view kUnmapFencingKey = "unmap_fencing";

constexpr std::string_view kOn = "on";
constexpr std::string_view kOff = "off";
constexpr std::string_view kAuto = "auto";
// By UnmapFencing.
constexpr std::array<std::string_view, 4> kFencingWords = {"unknown", "unsupported", "fenced",
                                                           "not-fenced"};

// Anything smaller is a number that lacks its unit.
constexpr std::uint64_t kSmallestCacheBytes = kMiB;
constexpr std::uint64_t kLargestCacheBytes = 16 * kTiB;

// A lease must run out, with room to spare, before its holder can be taken for dead.
constexpr Duration kShortestDeadAfter = std::chrono::seconds(3);

Result<std::string> check_time(std::string_view text, Duration shortest) {
  const Result<Duration> duration = parse_duration(text);
  if (!duration.ok()) return duration.error();
  if (*duration < shortest || *duration > kLongestSetting) {
    return Error{Errc::kInvalidArgument,
                 fmt::format("{} is out of range: give from {} to {}", format_duration(*duration),
                             format_duration(shortest), format_duration(kLongestSetting))};
  }
  return format_duration(*duration);
}

// In the largest unit that is exact, so that parse_size() reads it back.
std::string exact_size(std::uint64_t bytes) {
  std::string unit;
  for (const char larger : std::string_view("KMGT")) {
    if (bytes == 0 || bytes % kKiB != 0) break;
    bytes /= kKiB;
    unit.assign(1, larger);
  }
  return fmt::format("{}{}", bytes, unit);
}

Result<std::string> check_cache_size(std::string_view text) {
  const Result<std::uint64_t> size = parse_size(text);
  if (!size.ok()) return size.error();
  if (*size != 0 && (*size < kSmallestCacheBytes || *size > kLargestCacheBytes)) {
    return Error{Errc::kInvalidArgument,
                 fmt::format("{} is out of range: give 0, or from {} to {}", format_size(*size),
                             exact_size(kSmallestCacheBytes), exact_size(kLargestCacheBytes))};
  }
  return exact_size(round_down(*size, kBlockBytes));
}

Result<std::string> check_cache_share(std::string_view text) {
  if (to_lower(text) == kAuto) return std::string(kAuto);
  Result<std::string> size = check_cache_size(text);
  if (size.ok()) return size;
  return Error{size.error().code, size.error().message + "; or give auto"};
}

Result<std::string> check_switch(std::string_view text) {
  std::string word = to_lower(text);
  if (word == kOn || word == kOff) return word;
  return Error{Errc::kInvalidArgument, "give on or off"};
}

struct Rule {
  std::string_view key;
  std::string_view default_value;
  std::string_view meaning;
  Result<std::string> (*check)(std::string_view);  // Returns the form that is stored.
};

constexpr std::array kClusterRules = {
    Rule{kBarrierWaitKey, "0s", "how long the array may go on with a write after a LUN RESET",
         [](std::string_view text) { return check_time(text, Duration::zero()); }},
    Rule{kCacheSizeKey, "0", "each node's read cache, which the volumes share", check_cache_size},
    Rule{kDeadAfterKey, "4s", "how long a node may be silent before it is evicted",
         [](std::string_view text) { return check_time(text, kShortestDeadAfter); }},
};

constexpr std::array kVolumeRules = {
    Rule{kCacheKey, kOn, "whether nodes keep what they read in their cache", check_switch},
    Rule{kCacheSizeKey, kAuto,
         "its cache on each node; auto is a share of the cluster's cache_size", check_cache_share},
    Rule{kUnmapKey, kOn, "whether freed space is given back to the array", check_switch},
};

Result<Rule> rule_for(std::span<const Rule> rules, std::string_view key, std::string_view listing) {
  std::vector<std::string> keys;
  for (const Rule& rule : rules) {
    if (rule.key == key) return rule;
    keys.emplace_back(rule.key);
  }
  key = key.substr(0, kMaxEntityNameBytes);
  return Error{Errc::kInvalidArgument,
               fmt::format("there is no setting '{}' (the nearest is '{}'); 'covol {}' shows them "
                           "all",
                           printable(key), nearest_name(key, keys), listing)};
}

Result<Rule> cluster_rule(std::string_view key) {
  return rule_for(kClusterRules, key, "cluster settings");
}

Result<Rule> volume_rule(const VolumeEntry& volume, std::string_view key) {
  return rule_for(kVolumeRules, key, "volume settings " + volume.name);
}

std::string_view value_in(const std::vector<Setting>& settings, std::string_view key) {
  const auto found = std::ranges::find(settings, key, &Setting::key);
  return found == settings.end() ? std::string_view() : found->value;
}

void store(std::vector<Setting>& settings, std::string_view key, std::string value) {
  const auto found = std::ranges::find(settings, key, &Setting::key);
  if (found == settings.end()) {
    settings.push_back({std::string(key), std::move(value)});
  } else {
    found->value = std::move(value);
  }
}

SettingReport report_on(const Rule& rule, const std::vector<Setting>& settings) {
  const Result<std::string> value = rule.check(value_in(settings, rule.key));
  const std::string by_default(rule.default_value);
  return {std::string(rule.key), value.ok() ? *value : by_default, by_default,
          std::string(rule.meaning)};
}

UnmapFencing unmap_fencing(const VolumeEntry& volume) {
  const std::string_view word = value_in(volume.settings, kUnmapFencingKey);
  for (std::size_t index = 0; index < kFencingWords.size(); ++index) {
    if (kFencingWords.at(index) == word) return static_cast<UnmapFencing>(index);
  }
  return UnmapFencing::kUnknown;
}

Status check_can_unmap(const VolumeEntry& volume) {
  std::string_view why =
      "its array was not shown to stop a fenced host's UNMAP, which can be tried only while a "
      "volume is created on a LUN without keys";
  switch (unmap_fencing(volume)) {
    case UnmapFencing::kFenced:
      return {};
    case UnmapFencing::kUnsupported:
      why = "its LUN has no UNMAP";
      break;
    case UnmapFencing::kNotFenced:
      why = "its array carries out a fenced host's UNMAP, so a former owner could wipe new data";
      break;
    case UnmapFencing::kUnknown:
      break;
  }
  return Error{Errc::kRefused, fmt::format("volume {} cannot unmap: {}", volume.name, why)};
}

SettingReport report_on(const Rule& rule, const VolumeEntry& volume) {
  SettingReport report = report_on(rule, volume.settings);
  if (rule.key == kUnmapKey && !check_can_unmap(volume).ok()) {
    report.value = report.default_value = kOff;
  }
  return report;
}

// Nothing for a share of the cluster's.
std::optional<std::uint64_t> own_cache_bytes(const VolumeEntry& volume) {
  if (volume.creator || volume_setting(volume, kCacheKey)->value == kOff) return 0;
  const std::string size = volume_setting(volume, kCacheSizeKey)->value;
  if (size == kAuto) return std::nullopt;
  return *parse_size(size);
}

Result<VolumeEntry*> entry_of(Registry& registry, const Uuid& volume) {
  const auto entry = std::ranges::find(registry.volumes, volume, &VolumeEntry::id);
  if (entry == registry.volumes.end()) return Error{Errc::kNotFound, "the volume is gone"};
  return &*entry;
}

}  // namespace

std::vector<SettingReport> cluster_settings(const Registry& registry) {
  std::vector<SettingReport> reports;
  reports.reserve(kClusterRules.size());
  for (const Rule& rule : kClusterRules) reports.push_back(report_on(rule, registry.settings));
  return reports;
}

Result<SettingReport> cluster_setting(const Registry& registry, std::string_view key) {
  const Result<Rule> rule = cluster_rule(key);
  if (!rule.ok()) return rule.error();
  return report_on(*rule, registry.settings);
}

Duration dead_after(const Registry& registry) {
  return *parse_duration(cluster_setting(registry, kDeadAfterKey)->value);
}

Duration barrier_wait(const Registry& registry) {
  return *parse_duration(cluster_setting(registry, kBarrierWaitKey)->value);
}

VolumeSettings volume_settings(const VolumeEntry& volume) {
  VolumeSettings found{volume.name, {}, unmap_fencing(volume)};
  for (const Rule& rule : kVolumeRules) found.settings.push_back(report_on(rule, volume));
  return found;
}

Result<SettingReport> volume_setting(const VolumeEntry& volume, std::string_view key) {
  const Result<Rule> rule = volume_rule(volume, key);
  if (!rule.ok()) return rule.error();
  return report_on(*rule, volume);
}

bool is_redirected(const VolumeEntry& volume) {
  return value_in(volume.settings, kRedirectKey) == kOn;
}

bool unmaps(const VolumeEntry& volume) { return volume_setting(volume, kUnmapKey)->value == kOn; }

std::uint64_t cache_bytes(const Registry& registry, const VolumeEntry& volume,
                          std::uint64_t limit_bytes) {
  std::uint64_t total_bytes = 0;
  std::uint64_t sharers = 0;
  for (const VolumeEntry& entry : registry.volumes) {
    const std::optional<std::uint64_t> own = own_cache_bytes(entry);
    total_bytes += own.value_or(0);
    if (!own) ++sharers;
  }
  std::uint64_t share_bytes = 0;
  if (sharers > 0) {
    const std::uint64_t shared_bytes = *parse_size(cluster_setting(registry, kCacheSizeKey)->value);
    total_bytes += shared_bytes;
    share_bytes = shared_bytes / sharers;
  }
  std::uint64_t bytes = own_cache_bytes(volume).value_or(share_bytes);
  if (total_bytes > limit_bytes) {
    const double part = static_cast<double>(bytes) / static_cast<double>(total_bytes);
    bytes = static_cast<std::uint64_t>(part * static_cast<double>(limit_bytes));
  }
  return round_down(bytes, kBlockBytes);
}

Status set_cluster_setting(Registry& registry, std::string_view key, std::string_view value) {
  const Result<Rule> rule = cluster_rule(key);
  if (!rule.ok()) return rule.error();
  const Result<std::string> checked = rule->check(value);
  if (!checked.ok()) return checked.error().within(std::string(key));
  store(registry.settings, key, *checked);
  return {};
}

Status set_volume_setting(Registry& registry, const Uuid& volume, std::string_view key,
                          std::string_view value) {
  const Result<VolumeEntry*> entry = entry_of(registry, volume);
  if (!entry.ok()) return entry.error();
  const Result<Rule> rule = volume_rule(**entry, key);
  if (!rule.ok()) return rule.error();
  const Result<std::string> checked = rule->check(value);
  if (!checked.ok()) return checked.error().within(std::string(key));
  if (key == kUnmapKey && *checked == kOn) {
    if (Status safe = check_can_unmap(**entry); !safe.ok()) return safe;
  }
  if (report_on(*rule, **entry).value != *checked) store((*entry)->settings, key, *checked);
  return {};
}

Status set_redirected(Registry& registry, const Uuid& volume, bool redirected) {
  const Result<VolumeEntry*> entry = entry_of(registry, volume);
  if (!entry.ok()) return entry.error();
  if (is_redirected(**entry) != redirected) {
    store((*entry)->settings, kRedirectKey, std::string(redirected ? kOn : kOff));
  }
  return {};
}

void set_unmap_fencing(Registry& registry, const Uuid& volume, UnmapFencing unmap) {
  const Result<VolumeEntry*> entry = entry_of(registry, volume);
  if (!entry.ok()) return;
  store((*entry)->settings, kUnmapFencingKey, std::string(kFencingWords.at(raw(unmap))));
}

}  // namespace covol
