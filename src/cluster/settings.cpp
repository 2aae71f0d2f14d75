#include "cluster/settings.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/spelling.h"
#include "base/text.h"
#include "base/units.h"

namespace covol {
namespace {

constexpr std::string_view kBarrierWaitKey = "barrier_wait";
constexpr std::string_view kDeadAfterKey = "dead_after";
constexpr std::string_view kRedirectKey = "redirect";

// A lease must run out, with room to spare, before its holder can be taken for dead.
constexpr Duration kShortestDeadAfter = std::chrono::seconds(3);
constexpr Duration kLongestTime = std::chrono::minutes(10);

Result<std::string> check_time(std::string_view text, Duration shortest) {
  const Result<Duration> duration = parse_duration(text);
  if (!duration.ok()) return duration.error();
  if (*duration < shortest || *duration > kLongestTime) {
    return Error{Errc::kInvalidArgument,
                 fmt::format("{} is out of range: give from {} to {}", format_duration(*duration),
                             format_duration(shortest), format_duration(kLongestTime))};
  }
  return format_duration(*duration);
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
    Rule{kDeadAfterKey, "4s", "how long a node may be silent before it is evicted",
         [](std::string_view text) { return check_time(text, kShortestDeadAfter); }},
};

Result<Rule> rule_for(std::string_view key) {
  std::vector<std::string> keys;
  for (const Rule& rule : kClusterRules) {
    if (rule.key == key) return rule;
    keys.emplace_back(rule.key);
  }
  return Error{Errc::kInvalidArgument,
               fmt::format("there is no setting '{}' (the nearest is '{}'); 'covol cluster "
                           "settings' shows them all",
                           printable(key), nearest_name(key, keys))};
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

SettingReport report_on(const Rule& rule, const Registry& registry) {
  const Result<std::string> value = rule.check(value_in(registry.settings, rule.key));
  const std::string by_default(rule.default_value);
  return {std::string(rule.key), value.ok() ? *value : by_default, by_default,
          std::string(rule.meaning)};
}

}  // namespace

std::vector<SettingReport> cluster_settings(const Registry& registry) {
  std::vector<SettingReport> reports;
  reports.reserve(kClusterRules.size());
  for (const Rule& rule : kClusterRules) reports.push_back(report_on(rule, registry));
  return reports;
}

Result<SettingReport> cluster_setting(const Registry& registry, std::string_view key) {
  const Result<Rule> rule = rule_for(key);
  if (!rule.ok()) return rule.error();
  return report_on(*rule, registry);
}

Duration dead_after(const Registry& registry) {
  return *parse_duration(cluster_setting(registry, kDeadAfterKey)->value);
}

Duration barrier_wait(const Registry& registry) {
  return *parse_duration(cluster_setting(registry, kBarrierWaitKey)->value);
}

bool is_redirected(const VolumeEntry& volume) {
  return value_in(volume.settings, kRedirectKey) == "on";
}

Status set_cluster_setting(Registry& registry, std::string_view key, std::string_view value) {
  const Result<Rule> rule = rule_for(key);
  if (!rule.ok()) return rule.error();
  const Result<std::string> checked = rule->check(value);
  if (!checked.ok()) return checked.error().within(std::string(key));
  store(registry.settings, key, *checked);
  return {};
}

Status set_redirected(Registry& registry, const Uuid& volume, bool redirected) {
  const auto entry = std::ranges::find(registry.volumes, volume, &VolumeEntry::id);
  if (entry == registry.volumes.end()) return Error{Errc::kNotFound, "the volume is gone"};
  if (is_redirected(*entry) != redirected) {
    store(entry->settings, kRedirectKey, redirected ? "on" : "off");
  }
  return {};
}

}  // namespace covol
