#include "client/link.h"

#include <algorithm>

namespace covol {
namespace {

constexpr Duration kRedialDelay = std::chrono::milliseconds(50);
// While one epoch turns the node away. Each attempt costs both nodes a handshake.
constexpr Duration kLongestRedialPause = std::chrono::milliseconds(250);
// A line that has just ended most likely means a planned move, of which the LUN will tell first.
constexpr Duration kEagerFor = std::chrono::milliseconds(200);
constexpr Duration kEagerInterval = std::chrono::milliseconds(3);

}  // namespace

Link::Link(Heartbeat& heartbeat, Dial dial, Listener& listener, Journal& journal)
    : heartbeat_(heartbeat),
      dial_(std::move(dial)),
      listener_(listener),
      journal_(journal),
      lease_(
          heartbeat, [this](const Sighting& sighting) { return judge(sighting); },
          "this node was evicted from the volume"),
      attempt_(journal.first_number()),
      detached_since_(heartbeat.loop().now()),
      last_request_(journal.first_number()),
      gate_(heartbeat.loop()) {}

void Link::inherit(Incarnation incarnation, Leadership leadership) {
  incarnation_ = incarnation;
  leadership_ = leadership;
  heartbeat_.set_incarnation(incarnation);
  heartbeat_.set_restarting(true);
}

void Link::recount() const {
  if (incarnation_ == Incarnation{}) return;
  journal_.add(kept::Admitted{incarnation_});
  journal_.add(kept::Greeted{leadership_.epoch, leadership_.coordinator});
}

Lease::Verdict Link::judge(const Sighting& sighting) const {
  if (incarnation_ == Incarnation{}) return Lease::Verdict::kUnknown;
  if (sighting.roster.admits(incarnation_)) return Lease::Verdict::kHeld;
  return sighting.roster.has_expelled(incarnation_) ? Lease::Verdict::kLost
                                                    : Lease::Verdict::kUnknown;
}

Duration Link::detached_for() const {
  return attached_ ? Duration::zero() : heartbeat_.loop().now() - detached_since_;
}

// Never an older epoch: the newer coordinator may already count on what we reclaimed. Hearsay lets
// a node reclaim although it cannot read the roster; it gives no lease.
Leadership Link::newest_known() const {
  Leadership newest = leadership_;
  if (const Leadership& heard = heartbeat_.route().hearsay(); heard.epoch > newest.epoch) {
    newest = heard;
  }
  const Sighting* sighting = heartbeat_.latest();
  if (sighting != nullptr && sighting->roster.epoch >= newest.epoch) {
    newest = {sighting->roster.epoch, sighting->roster.coordinator};
  }
  return newest;
}

Task<> Link::run() {
  gate_.spawn(tend_line());
  Loop& loop = heartbeat_.loop();
  Epoch dialled{};
  TimePoint hung_up;
  Duration pause{};
  while (lease_.standing().ok()) {
    leadership_ = newest_known();
    const bool may_speak = incarnation_ != Incarnation{} || heartbeat_.is_prompt();
    if (leadership_.epoch != dialled) pause = {};
    if (leadership_.epoch != Epoch{} && may_speak && loop.now() - hung_up >= pause) {
      dialled = leadership_.epoch;
      const bool welcomed = co_await converse();
      hung_up = loop.now();
      pause =
          welcomed ? Duration::zero() : std::clamp(2 * pause, kEagerInterval, kLongestRedialPause);
    }
    if (newest_known().epoch > leadership_.epoch) continue;
    if (incarnation_ != Incarnation{} && detached_for() < kEagerFor) {
      co_await sleep(loop, kEagerInterval);
      heartbeat_.hurry();
    }
    if (lease_.standing().ok()) co_await heartbeat_.changed().wait_for(kRedialDelay);
  }

  for (const auto& [id, pending] : std::exchange(pending_, {})) {
    Error error = lease_.standing().error();
    if (pending.is_change && pending.sent) error.code = Errc::kOutcomeUnknown;
    pending.response.set(std::move(error));
  }
  co_await gate_.drain();
}

Task<> Link::tend_line() {
  while (lease_.standing().ok()) {
    co_await heartbeat_.changed().wait_for(2 * kHeartbeatInterval);
    const bool superseded = newest_known().epoch > leadership_.epoch;
    if (channel_ && (superseded || !lease_.standing().ok())) channel_->close();
    if (attached_ && !heartbeat_.is_prompt()) send(msg::Ping{});
  }
}

Task<std::optional<msg::FromCoordinator>> Link::receive() {
  const std::optional<Bytes> frame = co_await channel_->receive();
  co_return msg::from_coordinator(frame);
}

Task<bool> Link::converse() {
  journal_.note(kept::Greeted{leadership_.epoch, leadership_.coordinator});
  channel_ = dial_(leadership_.coordinator);
  send(msg::Hello{leadership_.epoch, incarnation_, ++attempt_, heartbeat_.commit_seen(),
                  listener_.start_over(), std::variant_size_v<msg::Wish>});
  std::optional<msg::FromCoordinator> message = co_await receive();
  if (const auto* welcome = message ? std::get_if<msg::Welcome>(&*message) : nullptr) {
    if (incarnation_ == Incarnation{}) {
      incarnation_ = welcome->incarnation;
      heartbeat_.set_incarnation(incarnation_);
      heartbeat_.hurry();
      if (lease_.standing().ok()) recount();
      journal_.publish();
    }
    if (lease_.standing().ok()) heartbeat_.set_restarting(false);
    attached_ = true;
    known_operations_ = welcome->operations;
    for (auto next = pending_.begin(); next != pending_.end();) send_request(next++);
  }

  while (attached_) {
    message = co_await receive();
    if (!message || std::holds_alternative<msg::Welcome>(*message)) break;
    if (auto* demand = std::get_if<msg::Demand>(&*message)) {
      gate_.spawn(answer(std::move(*demand)));
    } else {
      take_reply(std::move(std::get<msg::Reply>(*message)));
      co_await yield(heartbeat_.loop());
    }
  }
  const bool welcomed = std::exchange(attached_, false);
  if (welcomed) detached_since_ = heartbeat_.loop().now();
  channel_.reset();
  co_return welcomed;
}

void Link::take_reply(msg::Reply reply) {
  heartbeat_.saw_commit(reply.commit);
  listener_.learn(reply);
  const auto pending = pending_.extract(reply.id);
  if (!pending) return;
  pending.mapped().response.set(reply.error ? Result<Bytes>(std::move(*reply.error))
                                            : Result<Bytes>(std::move(reply.response)));
}

Task<> Link::answer(msg::Demand demand) {
  const std::uint64_t attempt = attempt_;
  Result<msg::Answer> met = co_await listener_.meet(std::move(demand.wish));
  if (!met.ok()) {
    lease_.end(met.error().message);
  } else if (attempt == attempt_) {
    met->id = demand.id;
    send(*met);
  }
}

Task<Result<Bytes>> Link::request(op::Operation operation, bool is_change, CallId call) {
  // With the lease, no newer coordinator can have begun to serve without this node's knowledge.
  const Status open = co_await lease_.wait_until_open();
  if (!open.ok()) co_return open.error();
  const std::optional<kept::Called> earlier = journal_.inherited_call(call);
  if (earlier && earlier->incarnation != incarnation_) {
    co_return Error{Errc::kOutcomeUnknown, "this node was evicted while covold restarted"};
  }
  const std::uint64_t id = earlier ? earlier->request : ++last_request_;
  journal_.note_call({call, incarnation_, id});
  const Future<Result<Bytes>> response(heartbeat_.loop());
  const auto entry =
      pending_.emplace(id, Pending{std::move(operation), response, is_change, earlier.has_value()})
          .first;
  if (attached_) send_request(entry);
  co_return co_await response.get();
}

void Link::send(const msg::FromNode& message) {
  if (channel_ && lease_.standing().ok()) channel_->send(msg::to_frame(message));
}

void Link::send_request(std::map<std::uint64_t, Pending>::iterator request) {
  auto& [id, pending] = *request;
  if (pending.operation.index() >= known_operations_) {
    pending.response.set(
        Error{Errc::kRefused, "the volume's owner runs too old a release for that"});
    pending_.erase(request);
    return;
  }
  pending.sent = true;
  const std::uint64_t oldest =
      std::min(pending_.begin()->first, journal_.oldest_request(incarnation_));
  send(msg::Request{id, oldest, pending.operation});
}

}  // namespace covol
