#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/context.h"
#include "cli/render.h"
#include "cli/table.h"

namespace covol::cli {
namespace {

constexpr std::uint32_t kMaxEventLimit = 5000;

bool is_kept_off(const pb::Volume& volume, const std::string& node) {
  return volume.service() == pb::VOLUME_SERVICE_OFFLINE ||
         (volume.service() == pb::VOLUME_SERVICE_MAINTENANCE && volume.maintenance_node() != node);
}

// Whether something is wrong that the tables do not show.
bool is_news(const pb::VolumeState& state, const pb::GetStatusResponse& reply) {
  if (state.mode() == pb::VOLUME_MODE_DIRECT && state.reasons().empty()) return false;
  const auto is_down = [&](const pb::Node& it) { return it.name() == state.node() && !it.up(); };
  const auto is_meant = [&](const pb::Volume& it) {
    return it.name() == state.volume() && is_kept_off(it, state.node()) &&
           state.mode() == pb::VOLUME_MODE_UNAVAILABLE;
  };
  return std::ranges::none_of(reply.nodes(), is_down) &&
         std::ranges::none_of(reply.volumes(), is_meant);
}

std::string render_get_status(const pb::GetStatusResponse& reply) {
  const std::string self = printable(fmt::format("{} (covold {})", reply.node(), reply.version()));
  if (reply.cluster().empty()) {
    return fmt::format(
        "Node {} has no cluster yet.\nFound one with 'covol cluster init NAME', or join one with "
        "'covol cluster join'.\n",
        self);
  }
  Repeated<pb::VolumeState> troubled;
  for (const pb::VolumeState& state : reply.states()) {
    if (is_news(state, reply)) *troubled.Add() = state;
  }
  std::vector<std::string> problems = problems_of(reply.nodes(), troubled);
  for (const pb::VolumeState& state : troubled) problems.push_back(sentence_for(state));
  for (const pb::Volume& volume : reply.volumes()) {
    if (100 * volume.free_bytes() >= volume.size_bytes()) continue;
    problems.push_back(fmt::format("{} has only {} free; delete something, or grow it",
                                   volume.name(), format_size(volume.free_bytes())));
  }
  return fmt::format("Cluster {}, as seen from {}\n\n{}\n{}{}", printable(reply.cluster()), self,
                     node_table(reply.nodes()), volume_table(reply.volumes()),
                     problem_list(problems));
}

Status get_status(CommandContext& context) {
  return context.ask("GetStatus", pb::GetStatusRequest(), render_get_status);
}

// "took-over from node1".
std::string summary_of(const pb::Event& event) {
  const std::string word = word_for(pb::EventKind_Name(event.kind()), "EVENT_KIND_");
  return event.former_owner().empty() ? word : word + " from " + event.former_owner();
}

std::string render_list_events(const pb::ListEventsResponse& reply) {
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

Status list_events(CommandContext& context) {
  pb::ListEventsRequest request;
  request.set_volume(context.given().text("--volume"));
  request.set_node(context.given().text("--node"));
  request.set_limit(context.given().count("--limit").value_or(0));
  return context.ask("ListEvents", request, render_list_events);
}

}  // namespace

std::vector<Command> status_commands() {
  return {
      {.noun = "status",
       .summary = "Show the cluster at a glance",
       .examples = {"covol status",
                    "covol --server node2.example.org --credentials alice.pem status"},
       .run = get_status},
      {.noun = "events",
       .summary = "Show what has happened, and why",
       .examples = {"covol events --limit 20", "covol events --volume Volume1 --node node2"},
       .parameters = {option("--volume", "NAME", Takes::kVolume,
                             "Only this volume or cluster disk"),
                      option("--node", "NODE", Takes::kNode, "Only what happened to this node"),
                      option("--limit", "COUNT", Takes::kCount,
                             "How many of the newest to show (default 1000)")
                          .between(1, kMaxEventLimit)},
       .run = list_events},
  };
}

}  // namespace covol::cli
