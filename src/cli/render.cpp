#include "cli/render.h"

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <google/protobuf/util/json_util.h>

#include <algorithm>

#include "base/spelling.h"
#include "base/text.h"
#include "cli/table.h"

namespace covol::cli {
namespace {

template <typename T>
using Repeated = google::protobuf::RepeatedPtrField<T>;

std::string joined(const Repeated<std::string>& items, std::string_view separator) {
  return fmt::format("{}", fmt::join(items, separator));
}

// "block-redirected", from "VOLUME_MODE_BLOCK_REDIRECTED".
std::string word_for(const std::string& value_name, std::string_view prefix) {
  if (value_name.empty()) return "unknown";
  std::string name = to_lower(value_name.substr(prefix.size()));
  std::ranges::replace(name, '_', '-');
  return name;
}

std::string name_of(pb::VolumeMode mode) {
  return word_for(pb::VolumeMode_Name(mode), "VOLUME_MODE_");
}

// "2/2" while all are active, and otherwise "1/2 (active, down)".
std::string summary_of(const Repeated<pb::PathState>& paths) {
  if (paths.empty()) return "";
  std::string count =
      fmt::format("{}/{}", std::ranges::count_if(paths, &pb::PathState::up), paths.size());
  const auto active =
      std::ranges::count(paths, pb::PATH_CONDITION_ACTIVE, &pb::PathState::condition);
  if (active == paths.size()) return count;
  std::vector<std::string> words;
  for (const pb::PathState& path : paths) {
    words.push_back(word_for(pb::PathCondition_Name(path.condition()), "PATH_CONDITION_"));
  }
  return fmt::format("{} ({})", count, fmt::join(words, ", "));
}

std::string sentence_for(const pb::VolumeState& state) {
  return fmt::format("{} is {} on {}{}{}", state.volume(), name_of(state.mode()), state.node(),
                     state.reasons().empty() ? "" : ": ", joined(state.reasons(), "; "));
}

// "took-over from node1".
std::string summary_of(const pb::Event& event) {
  const std::string word = word_for(pb::EventKind_Name(event.kind()), "EVENT_KIND_");
  return event.former_owner().empty() ? word : word + " from " + event.former_owner();
}

// "2026-01-31 12:00:00".
std::string to_the_second(const google::protobuf::Timestamp& time) {
  return fmt::format("{:%F %T}", fmt::gmtime(static_cast<std::time_t>(time.seconds())));
}

std::string size_if_known(const pb::Volume& volume, std::uint64_t bytes) {
  return volume.size_bytes() == 0 ? "" : format_size(bytes);
}

std::string node_table(const Repeated<pb::Node>& nodes) {
  Table table({"NODE", "ID", "STATE", "ADDRESSES", "KEY", "INITIATOR"});
  for (const pb::Node& node : nodes) {
    table.add({node.name(), std::to_string(node.id()), node.up() ? "up" : "down",
               joined(node.addresses(), ","), node.key(), node.initiator_name()});
  }
  return table.render();
}

std::string volume_table(const Repeated<pb::Volume>& volumes) {
  if (volumes.empty()) return "No volumes. Create one with 'covol volume create NAME --lun LUN'.\n";
  Table table({"VOLUME", "OWNER", "SIZE", "FREE", "LUN"});
  for (const pb::Volume& volume : volumes) {
    table.add({volume.name(), volume.owner(), size_if_known(volume, volume.size_bytes()),
               size_if_known(volume, volume.free_bytes()), volume.lun()});
  }
  return table.render();
}

std::string problem_list(const std::vector<std::string>& problems) {
  std::string text = problems.empty() ? "" : "\nProblems:\n";
  for (const std::string& problem : problems) text += fmt::format("  {}\n", printable(problem));
  return text;
}

std::vector<std::string> problems_of(const Repeated<pb::Node>& nodes) {
  std::vector<std::string> problems;
  for (const pb::Node& node : nodes) {
    if (!node.problem().empty()) problems.push_back(node.problem());
  }
  return problems;
}

template <typename Reply>
std::string key_report(const Reply& reply) {
  const auto whose = [](const std::string& node) { return node.empty() ? "(foreign)" : node; };
  Table table({"KEY", "NODE", "REGISTRATIONS"});
  for (const pb::RegisteredKey& key : reply.keys()) {
    table.add({key.key(), whose(key.node()), std::to_string(key.registrations())});
  }
  const std::string keys = reply.keys().empty() ? "No keys are registered.\n" : table.render();
  if (!reply.has_reservation()) return keys + "\nThere is no reservation.\n";
  const pb::Reservation& held = reply.reservation();
  return fmt::format("{}\nReservation of type {}, held by {} {}\n", keys, held.type(),
                     printable(held.key()), printable(whose(held.node())));
}

std::string_view name_of(pb::CheckResult result) {
  if (result == pb::CHECK_RESULT_PASSED) return "passed";
  return result == pb::CHECK_RESULT_FAILED ? "FAILED" : "skipped";
}

std::string_view name_of(pb::UnmapFencing unmap) {
  if (unmap == pb::UNMAP_FENCING_FENCED) return "stopped by the fence";
  if (unmap == pb::UNMAP_FENCING_NOT_FENCED) return "gets past the fence";
  return unmap == pb::UNMAP_FENCING_UNSUPPORTED ? "not supported" : "not tried";
}

std::string settings_table(const Repeated<pb::Setting>& settings) {
  Table table({"KEY", "VALUE", "DEFAULT", "MEANING"});
  for (const pb::Setting& setting : settings) {
    table.add({setting.key(), setting.value(), setting.default_value(), setting.meaning()});
  }
  return table.render();
}

// Empty while no node has a cache.
std::string cache_table(const Repeated<pb::VolumeState>& states) {
  const auto has_cache = [](const pb::VolumeState& it) { return it.cache().size_bytes() != 0; };
  if (std::ranges::none_of(states, has_cache)) return "";
  Table table({"VOLUME", "NODE", "CACHE SIZE", "USED", "HITS", "MISSES", "HIT RATE"});
  for (const pb::VolumeState& state : states) {
    if (!has_cache(state)) continue;
    const pb::ReadCache& cache = state.cache();
    const bool counted = cache.hits() != 0 || cache.misses() != 0;
    table.add({state.volume(), state.node(), format_size(cache.size_bytes()),
               format_size(cache.used_bytes()), std::to_string(cache.hits()),
               std::to_string(cache.misses()),
               counted ? fmt::format("{:.1f}%", 100 * cache.hit_rate()) : ""});
  }
  return "\n" + table.render();
}

std::string opener_table(const Repeated<pb::FileOpener>& openers) {
  if (openers.empty()) return "No node has the file open.\n";
  Table table({"OPEN ON", "ACCESS"});
  for (const pb::FileOpener& opener : openers) {
    const std::string access = opener.may_write() ? "write" : "read";
    table.add({opener.node(), opener.shares_writes() ? "shared write" : access});
  }
  return table.render();
}

// "100", "100-101" or "0-end".
std::string range_of(const pb::FileLock& lock) {
  const std::uint64_t first = lock.offset_bytes();
  if (lock.length_bytes() == 0) return fmt::format("{}-end", first);
  if (lock.length_bytes() == 1) return std::to_string(first);
  return fmt::format("{}-{}", first, first + lock.length_bytes() - 1);
}

std::string lock_table(const Repeated<pb::FileLock>& locks) {
  if (locks.empty()) return "It has no locks.\n";
  Table table({"LOCKED ON", "PID", "PROCESS", "FAMILY", "TYPE", "BYTES", "TO QEMU"});
  for (const pb::FileLock& lock : locks) {
    table.add({lock.node(), std::to_string(lock.process_id()), lock.process_name(),
               word_for(pb::LockFamily_Name(lock.family()), "LOCK_FAMILY_"),
               word_for(pb::LockType_Name(lock.type()), "LOCK_TYPE_"), range_of(lock),
               lock.qemu_meaning()});
  }
  return table.render();
}

}  // namespace

Result<std::string> to_json(const google::protobuf::Message& reply) {
  google::protobuf::util::JsonPrintOptions options;
  options.add_whitespace = true;
  options.preserve_proto_field_names = true;
#if GOOGLE_PROTOBUF_VERSION < 5026000
  options.always_print_primitive_fields = true;
#else
  options.always_print_fields_with_no_presence = true;
#endif
  std::string json;
  const auto status = google::protobuf::util::MessageToJsonString(reply, &json, options);
  if (!status.ok())
    return Error{Errc::kProtocol, "the reply has no JSON form: " + status.ToString()};
  return json;
}

std::string render(const google::protobuf::Timestamp& time) { return to_the_second(time) + " UTC"; }

std::string render(const pb::GetStatusResponse& reply) {
  const std::string self = printable(fmt::format("{} (covold {})", reply.node(), reply.version()));
  if (reply.cluster().empty()) {
    return fmt::format(
        "Node {} has no cluster yet.\nFound one with 'covol cluster init NAME', or join one with "
        "'covol cluster join'.\n",
        self);
  }
  std::vector<std::string> problems = problems_of(reply.nodes());
  for (const pb::VolumeState& state : reply.states()) {
    const bool node_is_down = std::ranges::any_of(reply.nodes(), [&](const pb::Node& node) {
      return node.name() == state.node() && !node.up();
    });
    if (node_is_down || (state.mode() == pb::VOLUME_MODE_DIRECT && state.reasons().empty()))
      continue;
    problems.push_back(sentence_for(state));
  }
  return fmt::format("Cluster {}, as seen from {}\n\n{}\n{}{}", printable(reply.cluster()), self,
                     node_table(reply.nodes()), volume_table(reply.volumes()),
                     problem_list(problems));
}

std::string render(const pb::ListEventsResponse& reply) {
  constexpr int kNanosPerMilli = 1'000'000;
  Table table({"TIME (UTC)", "VOLUME", "NODE", "EVENT", "REPORTER", "REASON"});
  for (const pb::Event& event : reply.events()) {
    table.add({fmt::format("{}.{:03}", to_the_second(event.time()),
                           event.time().nanos() / kNanosPerMilli),
               event.volume(), event.node(), summary_of(event), event.reporter(), event.reason()});
  }
  std::string text = reply.events().empty() ? "No events.\n" : table.render();
  if (reply.omitted() != 0) {
    text +=
        fmt::format("\nOlder events left out: {}. Raise --limit to see them.\n", reply.omitted());
  }
  std::vector<std::string> problems;
  for (const std::string& node : reply.silent_nodes()) {
    problems.push_back(fmt::format("{} does not answer; its last events may be missing", node));
  }
  return text + problem_list(problems);
}

std::string render(const pb::InitClusterResponse& reply) {
  return fmt::format("Founded cluster {} on {}. Add nodes with 'covol cluster invite'.\n",
                     printable(reply.cluster()), printable(reply.node()));
}

std::string render(const pb::CreateInvitationResponse& reply) {
  return printable(reply.token()) + "\n";
}

std::string render(const pb::JoinClusterResponse& reply) {
  return fmt::format("Node {} has joined cluster {}.\n", printable(reply.node()),
                     printable(reply.cluster()));
}

std::string render(const pb::IssueCredentialsResponse& reply) {
  return fmt::format("Issued credentials that are valid until {}. Keep the file secret.\n",
                     render(reply.expires()));
}

std::string render(const pb::ListSettingsResponse& reply) {
  return settings_table(reply.settings());
}

std::string render(const pb::SetSettingResponse& reply) {
  return printable(fmt::format("{} is {}.", reply.setting().key(), reply.setting().value())) + "\n";
}

std::string render(const pb::ListNodesResponse& reply) {
  return node_table(reply.nodes()) + problem_list(problems_of(reply.nodes()));
}

std::string render(const pb::ListLunsResponse& reply) {
  Table table({"LUN", "SIZE", "SECTOR", "PATHS", "VOLUME", "CONTENTS"});
  for (const pb::Lun& lun : reply.luns()) {
    table.add({lun.id(), format_size(lun.size_bytes()), std::to_string(lun.sector_bytes()),
               std::to_string(lun.paths_size()), lun.volume(),
               lun.contents().empty() ? "blank" : lun.contents()});
  }
  const std::string luns = reply.luns().empty()
                               ? "No LUNs. Give this node's initiator name access on the array.\n"
                               : table.render();
  return luns + problem_list({reply.problems().begin(), reply.problems().end()});
}

std::string render(const pb::GetLunKeysResponse& reply) { return key_report(reply); }

std::string render(const pb::ValidateLunResponse& reply) {
  Table table({"CHECK", "RESULT", "DETAIL"});
  for (const pb::ValidationCheck& check : reply.checks()) {
    table.add({check.name(), std::string(name_of(check.result())), check.detail()});
  }
  std::string text = fmt::format("LUN {} ({} {}), through {}\n\n{}\n", printable(reply.lun()),
                                 printable(reply.vendor()), printable(reply.product()),
                                 printable(joined(reply.paths(), ", ")), table.render());
  text += fmt::format("Barrier:      {}{}; {}\n", printable(reply.barrier().method()),
                      reply.barrier().weak() ? ", weak" : "", printable(reply.barrier().detail()));
  text += fmt::format("UNMAP:        {}\n", name_of(reply.unmap()));
  text += fmt::format("Write cache:  {}\n", reply.volatile_cache() ? "volatile" : "off");
  text += fmt::format("Limits:       {}, in sectors of {} bytes; {} in one command\n",
                      format_size(reply.size_bytes()), reply.sector_bytes(),
                      format_size(reply.max_transfer_bytes()));
  if (!reply.advice().empty()) text += "\nAdvice:\n";
  for (const std::string& advice : reply.advice()) text += fmt::format("  {}\n", printable(advice));
  return text + (reply.passed() ? "\nThe array passed.\n" : "");
}

std::string render(const pb::ClearReservationResponse& reply) {
  if (reply.keys().empty() && !reply.has_reservation()) {
    return "The LUN has no keys and no reservation.\n";
  }
  return fmt::format("{}:\n\n{}", reply.dry_run() ? "This would be removed" : "Removed",
                     key_report(reply));
}

std::string render(const pb::CreateVolumeResponse& reply) {
  const std::string place = reply.mount_path().empty() ? "" : ", mounted at " + reply.mount_path();
  return printable(fmt::format("Created volume {} on LUN {}{}", reply.volume().name(),
                               reply.volume().lun(), place)) +
         "\n";
}

std::string render(const pb::ListVolumesResponse& reply) { return volume_table(reply.volumes()); }

std::string render(const pb::GetVolumeStatesResponse& reply) {
  if (reply.states().empty()) return volume_table({});
  Table table(
      {"VOLUME", "NODE", "MODE", "SINCE (UTC)", "OWNER", "PATHS", "READ LATENCY", "REASONS"});
  for (const pb::VolumeState& state : reply.states()) {
    table.add({state.volume(), state.node(), name_of(state.mode()),
               state.has_since() ? to_the_second(state.since()) : "", state.owner(),
               summary_of(state.paths()),
               state.read_latency_us() == 0 ? "" : fmt::format("{} µs", state.read_latency_us()),
               joined(state.reasons(), "; ")});
  }
  return table.render() + cache_table(reply.states());
}

std::string render(const pb::MoveVolumeResponse& reply) {
  const std::string volume = printable(reply.volume());
  const std::string owner = printable(reply.owner());
  if (reply.owner() == reply.former_owner()) {
    return fmt::format("{} already owns {}.\n", owner, volume);
  }
  const std::string from = reply.former_owner().empty() ? "" : " from " + reply.former_owner();
  return fmt::format("Moved {}{} to {}.\n", volume, printable(from), owner);
}

std::string render(const pb::RedirectVolumeResponse& reply) {
  std::string text = fmt::format("File redirection of {} is {}.\n", printable(reply.volume()),
                                 reply.redirected() ? "on" : "off");
  if (!reply.pending().empty()) text += "\nThese nodes will follow when they can:\n";
  for (const pb::VolumeState& state : reply.pending()) {
    text += fmt::format("  {}\n", printable(sentence_for(state)));
  }
  return text;
}

std::string render(const pb::ListVolumeSettingsResponse& reply) {
  const bool safe = reply.unmap_fencing() == pb::UNMAP_FENCING_FENCED;
  return fmt::format("{}\nUNMAP, when the volume was created: {}{}.\n",
                     settings_table(reply.settings()), name_of(reply.unmap_fencing()),
                     safe ? "" : ", so unmap stays off");
}

std::string render(const pb::SetVolumeSettingResponse& reply) {
  const pb::Setting& setting = reply.setting();
  return printable(fmt::format("{} of {} is {}.", setting.key(), reply.volume(), setting.value())) +
         "\n";
}

std::string render(const pb::MapFileResponse& reply) {
  Table table({"FILE OFFSET", "LUN OFFSET", "LENGTH"});
  for (const pb::FileExtent& extent : reply.extents()) {
    table.add({std::to_string(extent.file_offset_bytes()),
               std::to_string(extent.lun_offset_bytes()),
               std::to_string(extent.length_bytes()) + (extent.reserved() ? " reserved" : "")});
  }
  const int count = reply.extents_size();
  return fmt::format("{} bytes in {} extent{} on LUN {}\n{}", reply.size_bytes(), count,
                     count == 1 ? "" : "s", printable(reply.lun()),
                     count == 0 ? "" : "\n" + table.render());
}

std::string render(const pb::ListFileHoldersResponse& reply) {
  return opener_table(reply.openers()) + "\n" + lock_table(reply.locks()) +
         (reply.truncated() ? "\nThere may be more locks than these.\n" : "");
}

std::string render(const pb::AddExportResponse& reply) {
  const pb::Export& added = reply.export_();
  return printable(fmt::format("{} serves {} at {}", added.node(), added.path(), added.uri())) +
         "\n";
}

std::string render(const pb::ListExportsResponse& reply) {
  if (reply.exports().empty()) {
    return "This node has no exports. Add one with 'covol export add NAME VOLUME/PATH'.\n";
  }
  Table table({"EXPORT", "FILE", "ACCESS", "SIZE", "STATE", "CLIENTS", "PROBLEM"});
  for (const pb::Export& entry : reply.exports()) {
    table.add({entry.name(), entry.path(), entry.read_only() ? "read-only" : "read-write",
               format_size(entry.size_bytes()),
               word_for(pb::ExportState_Name(entry.state()), "EXPORT_STATE_"),
               std::to_string(entry.clients()), entry.problem()});
  }
  return table.render();
}

std::string render(const pb::RemoveExportResponse& reply) {
  return fmt::format("Removed export {}.\n", printable(reply.name()));
}

}  // namespace covol::cli
