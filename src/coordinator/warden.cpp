#include "coordinator/warden.h"

#include <algorithm>

#include "base/log.h"

namespace covol {
namespace {

// For a node that is connected. It may have gigabytes to flush before it can answer.
constexpr Duration kDemandDeadline = std::chrono::seconds(60);
// In units of `dead_after`. Time for a larger group that is cut off to notice, and to take over.
constexpr int kOutnumberedPatience = 3;
// For a node that says that its daemon is being replaced. Its guests depend on its incarnation.
constexpr Duration kRestartPatience = std::chrono::seconds(10);
// By then, whoever can reach a new coordinator has.
constexpr Duration kAttachingTime = std::chrono::seconds(2);
// A removed node may register again before it sees its ban, and an array may bring old keys back.
constexpr Duration kBanInterval = std::chrono::seconds(2);

}  // namespace

Task<> Warden::run() {
  while (state_.term.lease().standing().ok()) {
    co_await inspect();
    if (!state_.node.removed.empty() && state_.loop.now() >= next_ban_) {
      next_ban_ = TimePoint::max();
      state_.gate.spawn(ban_removed_nodes());
    }
    if (state_.term.lease().standing().ok()) co_await state_.term.heartbeat().changed().wait();
  }
}

Task<> Warden::ban_removed_nodes() {
  const Status banned = co_await state_.term.ban(state_.node.removed);
  if (!banned.ok()) log::debug("{}: banning nodes: {}", state_.name, banned.error().message);
  next_ban_ = state_.loop.now() + kBanInterval;
}

Duration Warden::patience_with(const Member& member) const {
  // A stream that has only just broken may be on its way to another network.
  const Duration detached_for = state_.term.heartbeat().watched_since(member.last_seen_attached);
  if (member.attached() || detached_for < dead_after_ / 2) {
    return std::max(kDemandDeadline, dead_after_);
  }
  const std::map<NodeId, Member>& members = state_.members.all();
  const auto cut_off = std::ranges::count_if(
      members, [](const auto& entry) { return !entry.second.attached() && !entry.second.leaving; });
  return cut_off > followers() ? kOutnumberedPatience * dead_after_ : dead_after_;
}

std::ptrdiff_t Warden::followers() const {
  return std::ranges::count_if(state_.members.all(),
                               [](const auto& entry) { return entry.second.attached(); });
}

std::string_view Warden::charge_against(NodeId node, const Member& member) const {
  const Heartbeat& heartbeat = state_.term.heartbeat();
  const auto has_lasted = [&](TimePoint start, Duration limit) {
    return heartbeat.watched_since(start) >= limit;
  };
  if (state_.term.roster().bans(node)) return "it was removed from the cluster";
  if (member.unwanted) return "it has started afresh, or was being evicted already";
  if (member.watch.slot.restarting && !has_lasted(member.last_seen_attached, kRestartPatience)) {
    return {};
  }
  if (!member.reclaimed && member.refused_at == member.watch.slot) return "its daemon is gone";
  const bool unheard = has_lasted(member.last_heard, dead_after_);
  if (unheard && has_lasted(member.watch.unchanged_since, dead_after_)) {
    return "it is silent on the disk and on the network";
  }
  if (unheard && !member.reclaimed) return "it has not reclaimed what it holds";
  if (!member.awaited_since.empty() &&
      has_lasted(*member.awaited_since.begin(), patience_with(member))) {
    return "it does not give back what others are waiting for";
  }
  return {};
}

Task<> Warden::inspect() {
  std::map<NodeId, Member>& members = state_.members.all();
  Heartbeat& heartbeat = state_.term.heartbeat();
  if (state_.loop.now() - began_ >= kAttachingTime) heartbeat.set_followers(followers());
  if (members.empty()) co_return;
  const std::size_t count = raw(members.rbegin()->first) + 1U;
  const Result<std::vector<Slot>> slots =
      co_await read_slots(state_.term.disk(), heartbeat.volume(), NodeId{0}, count);
  if (!slots.ok()) co_return;

  std::vector<NodeId> retired;
  std::vector<NodeId> charged;
  std::vector<Term::Evictee> evictees;
  for (auto& [node, member] : members) {
    if (member.leaving || raw(node) >= count) continue;
    if (member.attached()) member.last_seen_attached = state_.loop.now();
    member.watch.observe((*slots)[raw(node)], state_.loop.now());
    if (member.watch.slot.retired == member.incarnation) {
      log::info("{}: node {} has left", state_.name, raw(node));
      state_.node.record({EventKind::kLeft, node, "its incarnation ended with no I/O outstanding"});
      retired.push_back(node);
    } else if (const std::string_view charge = charge_against(node, member); !charge.empty()) {
      log::warning("{}: evicting node {}: {}", state_.name, raw(node), charge);
      state_.node.record({EventKind::kEvicted, node, std::string(charge)});
      charged.push_back(node);
      evictees.push_back({node, member.watch});
    } else {
      continue;
    }
    member.leaving = true;
    if (member.session) member.session->end();
  }
  if (!retired.empty()) state_.gate.spawn(see_out(retired, state_.term.dismiss(retired)));
  if (!charged.empty()) state_.gate.spawn(see_out(charged, state_.term.evict(std::move(evictees))));
}

Task<> Warden::see_out(std::vector<NodeId> nodes, Task<Status> removal) {
  Status status = co_await removal;
  // Commits of theirs may still be queued, and must end while their grants are listed.
  const Catalog::Job nothing = [](Transaction&) { return Status{}; };
  if (status.ok()) status = co_await state_.run(nothing);
  if (!status.ok()) {
    state_.term.lease().end(status.error().message);
    co_return;
  }
  for (const NodeId node : nodes) {
    state_.grants.drop_node(node);
    state_.file_locks.drop_node(node);
    state_.watchers.drop_node(node);
    state_.members.remove(node);
  }
  on_gone_();
}

}  // namespace covol
