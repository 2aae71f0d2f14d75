#include "rpc/neighbour.h"

#include <algorithm>

#include "base/log.h"

namespace covol::rpc {
namespace {

using namespace std::chrono_literals;

constexpr Duration kDialLimit = 2s;
// How long a caller waits for a line that is known to be silent. It covers the next attempt.
constexpr Duration kSilenceLimit = 1s;
// Once a node is reached, new streams wait this long for its other lines, so as not to move later.
constexpr Duration kSettlingTime = 100ms;
// Lines that come up this close to the first have returned with the node.
constexpr Duration kTogether = 1s;
// A call that finds its connections broken is made once more, on new ones.
constexpr int kRounds = 2;

}  // namespace

void Neighbour::Placement::end() const {
  if (const std::shared_ptr<Stream> live = stream.lock()) live->end();
}

Neighbour::Neighbour(Loop& loop, CallQueue& calls, Dialler& dialler, NodeEntry node,
                     std::shared_ptr<grpc::ChannelCredentials> tls)
    : loop_(loop),
      calls_(calls),
      dialler_(dialler),
      node_(std::move(node)),
      tls_(std::move(tls)),
      changed_(std::make_shared<Condition>(loop)) {
  const NodeProfile& profile = node_.profile;
  Owner& owner = *this;
  for (std::uint32_t index = 0; index < profile.addresses.size(); ++index) {
    const std::uint32_t tier = index < profile.tiers.size() ? profile.tiers[index] : index;
    lines_.emplace_back(calls, changed_, owner, profile.addresses[index], tier);
  }
}

Task<> Neighbour::run() {
  Gate running(loop_);
  for (Line& line : lines_) running.spawn(line.run());
  co_await running.drain();
}

void Neighbour::stop() {
  stopped_ = true;
  for (Line& line : lines_) line.stop();
  for (const Placement& placement : placements_) placement.end();
}

std::shared_ptr<grpc::Channel> Neighbour::make_channel(const Line& line) {
  return channel_to(node_.identity, line.address(), tls_);
}

bool Neighbour::on_found(const Line& line) {
  dialler_.look_up(line.address());
  if (reported_.erase(&line) != 0) {
    log::info("node {} answers at {}", node_.profile.name, line.address());
  }
  if (!is_reached()) {
    reached_at_ = loop_.now();
    for (Line& other : lines_) {
      if (&other != &line) other.insist();
    }
  }
  return loop_.now() - reached_at_ < kTogether;
}

void Neighbour::on_down(const Line& line, const Reply& failure) {
  reported_.insert(&line);
  log::write(failure.why() == kNoAnswer ? log::Level::kWarning : log::Level::kInfo,
             "no connection to node {} at {} ({})",
             fmt::make_format_args(node_.profile.name, line.address(), failure.why()));
  for (const Placement& placement : placements_) {
    if (placement.line == &line) placement.end();
  }
}

// A stream is moved by ending it: its user dials again.
void Neighbour::on_steady(const Line& line) {
  for (const Placement& placement : placements_) {
    const Line* best = ranked(placement.turn, &Health::lasting_grade).front();
    if (best == &line && placement.line != &line) placement.end();
  }
}

bool Neighbour::is_reached() const { return std::ranges::any_of(lines_, &Line::is_up); }

bool Neighbour::is_answering() const {
  return std::ranges::any_of(
      lines_, [](const Line& line) { return line.health().grade() < Health::Grade::kLate; });
}

std::vector<Line*> Neighbour::ranked(std::size_t turn, Grading grade) {
  std::vector<Standing> standings;
  standings.reserve(lines_.size());
  for (const Line& line : lines_) standings.push_back({(line.health().*grade)(), line.tier()});
  std::vector<Line*> order;
  for (const std::size_t index : rank(standings, turn)) order.push_back(&lines_[index]);
  return order;
}

// Counting from the lane's number spreads one volume's lanes; skipping the turns that are taken
// spreads the volumes.
std::size_t Neighbour::free_turn(Lane lane) {
  std::erase_if(placements_, [](const Placement& placement) {
    const std::shared_ptr<Stream> stream = placement.stream.lock();
    return !stream || stream->has_ended();
  });
  std::size_t turn = raw(lane);
  const auto has_it = [&](const Placement& it) { return it.lane == lane && it.turn == turn; };
  while (std::ranges::any_of(placements_, has_it)) ++turn;
  return turn;
}

Task<> Neighbour::wait_until_reached(TimePoint asked, TimePoint deadline) {
  while (!stopped_ && !is_answering()) {
    TimePoint until = asked;
    for (Line& line : lines_) {
      if (line.failure_since(asked) != nullptr) continue;
      line.hurry(asked);
      until = std::max(until, line.is_silent() ? asked + kSilenceLimit : deadline);
    }
    const Duration left = std::min(until, deadline) - loop_.now();
    if (is_reached() || left <= Duration::zero()) break;
    co_await changed_->wait_for(left);
  }
}

Task<> Neighbour::wait_for_other_lines() {
  const TimePoint deadline = reached_at_ + kSettlingTime;
  while (loop_.now() < deadline && !std::ranges::all_of(lines_, &Line::is_up)) {
    co_await changed_->wait_for(deadline - loop_.now());
  }
}

Task<> Neighbour::place(std::shared_ptr<Stream> stream, Uuid volume, Lane lane) {
  const TimePoint asked = loop_.now();
  co_await wait_until_reached(asked, asked + kDialLimit);
  co_await wait_for_other_lines();
  if (stopped_ || !is_reached()) {
    stream->end();
    co_return;
  }
  const std::size_t turn = free_turn(lane);
  Line& line = *ranked(turn).front();
  placements_.push_back({stream, &line, lane, turn});
  dialler_.open(stream, line.address(), node_.identity,
                {kProtocolVersion, volume, lane, line.number()});
}

Task<Reply> Neighbour::call(Request request, Duration limit) {
  const TimePoint asked = loop_.now();
  const TimePoint deadline = asked + limit;
  for (int round = 0;; ++round) {
    co_await wait_until_reached(asked, deadline);
    if (stopped_ || !is_reached() || round == kRounds) break;
    const std::vector<Line*> lines = ranked(0);
    std::vector<std::shared_ptr<grpc::Channel>> channels;
    channels.reserve(lines.size());
    for (const Line* line : lines) channels.push_back(line->control());
    Task<Race> racing = race(loop_, calls_, channels, request, deadline - loop_.now());
    const Race result = co_await racing;
    if (result.answer) co_return *result.answer;
    for (std::size_t index = 0; index < lines.size(); ++index) {
      const Reply& failure = result.failures[index];
      if (failure.broken && lines[index]->control() == channels[index]) lines[index]->lose(failure);
    }
    if (std::ranges::none_of(result.failures, &Reply::broken)) break;
  }
  co_return explain(asked);
}

Reply Neighbour::explain(TimePoint asked) const {
  std::vector<Reply> failures;
  for (const Line& line : lines_) {
    const Reply* failure = line.failure_since(asked);
    if (failure != nullptr && failure->outcome.answered) return *failure;
    failures.push_back(failure != nullptr ? *failure : Reply::unanswered(kNoAnswer));
  }
  Reply reply = unanswered_at(node_.profile.addresses, failures);
  reply.refused = !is_answering() && std::ranges::any_of(failures, &Reply::refused);
  return reply;
}

}  // namespace covol::rpc
