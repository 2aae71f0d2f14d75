#include "coordinator/members.h"

namespace covol {
namespace {

constexpr Duration kBriefWait = std::chrono::seconds(1);

}  // namespace

Task<std::optional<msg::FromNode>> Session::receive() {
  const std::optional<Bytes> frame = co_await channel_->receive();
  std::optional<msg::FromNode> message = msg::from_node(frame);
  if (!message) end();
  if (ended_) co_return std::nullopt;
  co_return message;
}

Task<std::optional<msg::Answer>> Session::demand(Loop& loop, msg::Wish wish) {
  return start_demand(loop, std::move(wish)).get();
}

Future<std::optional<msg::Answer>> Session::start_demand(Loop& loop, msg::Wish wish) {
  INVARIANT(!ended_);
  Future<std::optional<msg::Answer>> answer(loop);
  demands_.emplace(++last_demand_, answer);
  send(msg::Demand{last_demand_, std::move(wish)});
  return answer;
}

void Session::take_answer(const msg::Answer& answer) {
  if (const auto demand = demands_.extract(answer.id)) demand.mapped().set(answer);
}

void Session::end() {
  ended_ = true;
  channel_->close();
  for (const auto& [id, answer] : demands_) answer.set(std::nullopt);
  demands_.clear();
}

Member& Members::add(NodeId node, Incarnation incarnation) {
  const TimePoint now = changed_.loop().now();
  const auto [entry, added] = members_.emplace(node, Member{.incarnation = incarnation,
                                                            .watch = {{}, now},
                                                            .last_heard = now,
                                                            .last_seen_attached = now});
  INVARIANT(added);
  return entry->second;
}

void Members::remove(NodeId node) {
  members_.erase(node);
  changed_.notify_all();
}

Member* Members::find(NodeId node) {
  const auto entry = members_.find(node);
  return entry == members_.end() ? nullptr : &entry->second;
}

Member* Members::find(NodeId node, Incarnation incarnation) {
  Member* member = find(node);
  return member != nullptr && member->incarnation == incarnation ? member : nullptr;
}

Task<Status> Members::demand_of(NodeId node, const msg::Wish& wish, const TakeAnswer& take) {
  Member* member = find(node);
  if (member == nullptr) co_return Status{};
  const Incarnation incarnation = member->incarnation;
  const auto awaited = member->awaited_since.insert(changed_.loop().now());

  std::optional<msg::Answer> answer;
  while (member != nullptr && !answer && !closed_) {
    if (member->attached()) {
      answer = co_await member->session->demand(changed_.loop(), wish);
    } else {
      co_await changed_.wait();
    }
    member = find(node, incarnation);
  }
  if (member != nullptr) member->awaited_since.erase(awaited);
  if (closed_) co_return Error{Errc::kStopped, "the coordinator has stopped"};
  if (member != nullptr && answer && take) take(node, *answer);
  co_return Status{};
}

Task<Status> Members::demand(std::vector<NodeId> nodes, msg::Wish wish, TakeAnswer take) {
  std::vector<Task<Status>> demands;
  for (const NodeId node : nodes) demands.push_back(demand_of(node, wish, take));
  co_return co_await run_all(changed_.loop(), std::move(demands));
}

void Members::hint(NodeId node, msg::Wish wish) {
  const Member* member = find(node);
  if (member != nullptr && member->attached()) {
    member->session->send(msg::Demand{.wish = std::move(wish)});
  }
}

Task<> Members::request_briefly(std::vector<NodeId> nodes, msg::Wish wish) {
  Loop& loop = changed_.loop();
  std::vector<Future<std::optional<msg::Answer>>> answers;
  for (const NodeId node : nodes) {
    const Member* member = find(node);
    if (member != nullptr && member->attached()) {
      answers.push_back(member->session->start_demand(loop, wish));
    }
  }
  const TimePoint deadline = loop.now() + kBriefWait;
  for (const auto& answer : answers) co_await answer.get_within(deadline - loop.now());
}

void Members::close() {
  closed_ = true;
  for (auto& [node, member] : members_) {
    if (member.session) member.session->end();
  }
  changed_.notify_all();
}

}  // namespace covol
