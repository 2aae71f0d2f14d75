#include "volume/attachment.h"

namespace covol {
namespace {

// Longer than a planned move or a redial keeps a node from the coordinator.
constexpr Duration kBriefCutOff = std::chrono::seconds(1);

}  // namespace

Attachment::Attachment(Loop& loop, PathSource& paths, Peers& peers, const VolumeConfig& its_config,
                       VolumeClient& its_client, const Preflight& found)
    : config(its_config),
      client(its_client),
      lun(loop, paths, found.lun, reservation_key(config.cluster, config.self)),
      route(loop, lun, peers),
      heartbeat(loop, route, config.id, config.self, found.own_slot),
      office(heartbeat, peers, config, client, [this] { return cut_off_for(); }),
      users(loop),
      pulse(loop) {}

VolumeMode Attachment::mode() const {
  if (!heartbeat.health().ok()) return VolumeMode::kUnavailable;
  const Link* link = client.current_link();
  if (office.has_met_damage() && (link == nullptr || !link->attached())) {
    return VolumeMode::kUnavailable;
  }
  if (link == nullptr || !link->lease().is_open() || route.holds_writes() || is_settling() ||
      client.is_recovering()) {
    return VolumeMode::kPaused;
  }
  if (!config.redirection.empty()) {
    return cut_off_for() < kBriefCutOff ? VolumeMode::kFileRedirected : VolumeMode::kPaused;
  }
  return route.redirected() ? VolumeMode::kBlockRedirected : VolumeMode::kDirect;
}

std::vector<std::string> Attachment::reasons(const std::vector<PathState>& paths) const {
  if (!heartbeat.health().ok()) return {heartbeat.health().error().message};
  std::vector<std::string> found;
  // The first reason is the one for the mode.
  if (mode() == VolumeMode::kFileRedirected) found.push_back(config.redirection);
  if (lun.stranded()) found.emplace_back("this node has no working path to the LUN");
  if (!heartbeat.problem().empty()) found.push_back(heartbeat.problem());
  if (!office.problem().empty()) found.push_back(office.problem());
  const Link* link = client.current_link();
  if (link == nullptr || link->incarnation() == Incarnation{}) {
    found.emplace_back("waiting to be admitted by the coordinator");
  } else if (!link->lease().is_open()) {
    found.emplace_back("the heartbeat on the LUN is overdue");
  } else if (route.holds_writes()) {
    found.emplace_back("writes wait until the coordinator has settled earlier ones");
  } else if (is_settling()) {
    found.emplace_back("writes wait until those of a lost session can no longer land");
  } else if (client.is_recovering()) {
    found.emplace_back("I/O waits until the writes from before the restart are committed");
  } else if (!link->attached() && !config.redirection.empty()) {
    found.emplace_back("no connection to the coordinator, which does this node's I/O");
  } else if (!link->attached()) {
    found.emplace_back("no connection to the coordinator; I/O goes on under existing grants");
  }
  for (const PathState& path : paths) {
    if (!path.up && !path.problem.empty()) found.push_back(path.problem);
  }
  return found;
}

Candidacy Attachment::candidacy() const {
  Candidacy answer{.node = config.self};
  answer.stranded = lun.stranded();
  answer.eligible =
      lun.ready() && !answer.stranded && heartbeat.health().ok() && !client.keeps_being_evicted();
  // Sooner than a node acts on it, since the others have been counting from other moments.
  answer.cut_off = cut_off_for() >= config.dead_after / 2;
  office.describe_term(answer);
  return answer;
}

// A suspended Lun stays unsettled, as it is the coordinator that fences its writes.
bool Attachment::is_settling() const { return !route.redirected() && !lun.settled(); }

Duration Attachment::cut_off_for() const {
  const Link* link = client.current_link();
  return link == nullptr ? Duration::zero() : link->detached_for();
}

}  // namespace covol
