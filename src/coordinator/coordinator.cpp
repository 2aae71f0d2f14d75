#include "coordinator/coordinator.h"

#include <algorithm>

#include "base/log.h"

namespace covol {

Coordinator::Coordinator(const Surroundings& node, Term& term, Catalog& catalog,
                         const Victory& victory)
    : state_(node, term, catalog),
      reaper_(state_),
      unmapper_(state_),
      service_(state_, reaper_, unmapper_),
      warden_(state_, [this] { wake_reaper(); }),
      commit_at_open_(catalog.counters().commit),
      admission_turn_(state_.loop) {
  for (const RosterEntry& entry : term.roster().entries) {
    state_.members.add(entry.node, entry.incarnation).unwanted = entry.evicting;
  }
  // What the election has seen of the predecessor need not be waited for a second time.
  if (Member* deposed = victory.deposed ? state_.members.find(*victory.deposed) : nullptr) {
    deposed->watch = victory.watch;
    if (victory.grounds == Grounds::kHolderRefuses) deposed->refused_at = victory.watch.slot;
    // One that has handed over is in good health, even if a canvass has missed it.
    if (!victory.answered && victory.grounds != Grounds::kHandedOver) {
      deposed->last_heard = victory.watch.unchanged_since;
    }
  }
}

Task<> Coordinator::run() {
  state_.gate.spawn(warden_.run());
  state_.gate.spawn(begin_serving());
  co_await state_.term.lease().wait_until_ended();
  state_.members.close();
  for (const auto& [node, session] : greeting_) session->end();
  service_.drop_errands();
  co_await state_.catalog.close();
  co_await state_.gate.drain();
}

Task<> Coordinator::begin_serving() {
  Members& members = state_.members;
  const auto has_reclaimed = [](const auto& entry) { return entry.second.reclaimed; };
  while (!members.closed() && !std::ranges::all_of(members.all(), has_reclaimed)) {
    co_await members.changed().wait();
  }
  if (members.closed()) co_return;
  const Status recovered = co_await reaper_.recover();
  if (!recovered.ok()) co_return;
  log::info("{}: coordinating, in epoch {}", state_.name, raw(state_.term.roster().epoch));
  serving_ = true;
  members.changed().notify_all();
  reaper_.wake();
  co_await unmapper_.run();
}

bool Coordinator::has_stragglers() const {
  return std::ranges::any_of(state_.members.all(), [](const auto& entry) {
    return !entry.second.attached() && !entry.second.leaving;
  });
}

void Coordinator::wake_reaper() {
  if (serving_) reaper_.wake();
}

void Coordinator::accept(NodeId node, std::unique_ptr<Channel> channel) {
  if (state_.members.closed() || raw(node) >= kMaxNodes || state_.term.roster().bans(node)) return;
  const auto session = std::make_shared<Session>(node, std::move(channel));
  if (const auto earlier = std::exchange(greeting_[node], session)) earlier->end();
  state_.gate.spawn(converse(session));
}

Task<> Coordinator::converse(std::shared_ptr<Session> session) {
  const NodeId node = session->node();
  std::optional<msg::FromNode> message = co_await session->receive();
  msg::Hello* hello = message ? std::get_if<msg::Hello>(&*message) : nullptr;
  Incarnation incarnation{};
  if (hello != nullptr) incarnation = co_await attach(session, std::move(*hello));
  if (const auto it = greeting_.find(node); it != greeting_.end() && it->second == session) {
    greeting_.erase(it);
  }
  // A node that was evicted finds that out from the roster.
  if (incarnation == Incarnation{}) session->end();

  while (!session->ended()) {
    message = co_await session->receive();
    if (!message) break;
    state_.members.find(node)->last_heard = state_.loop.now();
    if (auto* request = std::get_if<msg::Request>(&*message)) {
      state_.gate.spawn(serve(session, incarnation, std::move(*request)));
    } else if (const auto* answer = std::get_if<msg::Answer>(&*message)) {
      session->take_answer(*answer);
    } else if (const auto* close = std::get_if<msg::Close>(&*message)) {
      state_.grants.close(close->inode, node);
      wake_reaper();
    } else if (const auto* finished = std::get_if<msg::Finished>(&*message)) {
      state_.grants.revoke(finished->inode, node, Range::all(), true);
    } else if (const auto* unlocked = std::get_if<msg::Unlocked>(&*message)) {
      state_.file_locks.reduce(unlocked->inode, node, unlocked->left);
    } else if (!std::holds_alternative<msg::Ping>(*message)) {
      session->end();
    }
  }
}

// Null if the session or the term ends first.
Task<Member*> Coordinator::admit(std::shared_ptr<Session> session) {
  const NodeId node = session->node();
  Members& members = state_.members;
  while (!session->ended()) {
    if (Member* former = members.find(node)) {
      former->unwanted = true;
      if (!former->leaving) state_.term.heartbeat().hurry();
      co_await members.changed().wait();
      continue;
    }
    const auto turn = co_await admission_turn_.acquire();
    if (members.find(node) != nullptr || session->ended()) continue;
    const Result<Incarnation> incarnation = co_await state_.term.admit(node);
    if (!incarnation.ok()) break;
    log::info("{}: admitted node {} as incarnation {}", state_.name, raw(node), raw(*incarnation));
    state_.node.record({.kind = EventKind::kAdmitted, .node = node});
    Member& member = members.add(node, *incarnation);
    member.reclaimed = true;
    co_return &member;
  }
  co_return nullptr;
}

// Zero if the node is turned away.
Task<Incarnation> Coordinator::attach(std::shared_ptr<Session> session, msg::Hello hello) {
  const NodeId node = session->node();
  if (hello.epoch != state_.term.roster().epoch) co_return Incarnation{};
  Member* member = state_.members.find(node);
  if (member != nullptr && !member->reclaimed && hello.commit_seen > commit_at_open_) {
    // The node's heartbeats say the same, and keep the next term from opening the catalog.
    state_.term.lease().end("the catalog lacks a commit that a node has seen");
    co_return Incarnation{};
  }
  if (hello.incarnation == Incarnation{}) {
    member = co_await admit(session);
  } else if (member != nullptr && member->incarnation != hello.incarnation) {
    member = nullptr;
  }
  if (member == nullptr || member->unwanted || member->leaving || session->ended() ||
      hello.attempt <= member->attempt) {
    co_return Incarnation{};
  }
  if (!state_.file_locks.can_reclaim(node, hello.files) ||
      !state_.grants.reclaim(node, hello.files)) {
    log::error("{}: node {} claims grants or locks that another node holds", state_.name,
               raw(node));
    member->unwanted = true;
    co_return Incarnation{};
  }

  state_.file_locks.reclaim(node, hello.files);
  state_.watchers.drop_node(node);
  if (member->session) member->session->end();
  member->session = session;
  member->attempt = hello.attempt;
  member->wishes = hello.wishes;
  member->reclaimed = true;
  member->last_heard = state_.loop.now();
  session->send(msg::Welcome{member->incarnation, std::variant_size_v<op::Operation>});
  state_.members.changed().notify_all();
  wake_reaper();
  co_return member->incarnation;
}

Task<> Coordinator::serve(std::shared_ptr<Session> session, Incarnation incarnation,
                          msg::Request request) {
  while (!serving_ && !state_.members.closed()) co_await state_.members.changed().wait();
  if (session->ended()) co_return;
  Call call(state_, std::move(session), incarnation, request.id, request.oldest_pending);
  co_await service_.serve(call, request.operation);
}

}  // namespace covol
