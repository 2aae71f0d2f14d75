#include "rpc/line.h"

#include "covol/peer/v1/peer.pb.h"

namespace covol::rpc {
namespace {

using namespace std::chrono_literals;

constexpr Duration kAttemptLimit = 4s;
// From the start of one attempt to that of the next. Attempts that get no answer overlap: a busy
// node needs the time, while a mended network should not wait for TCP to send its SYN again.
constexpr Duration kHurriedPause = 50ms;
constexpr Duration kRetryPause = 500ms;
constexpr Duration kOverlapPause = 750ms;
constexpr Duration kPulseLimit = 1h;  // Health::miss() decides long before.

Request pulse_of(std::uint64_t number) {
  peer::v1::PulseRequest request;
  request.set_line(number);
  return {"Pulse", request.SerializeAsString()};
}

}  // namespace

std::shared_ptr<grpc::Channel> channel_to(const Uuid& identity, const std::string& address,
                                          const std::shared_ptr<grpc::ChannelCredentials>& tls) {
  grpc::ChannelArguments arguments = channel_arguments();
  arguments.SetMaxReceiveMessageSize(kMaxPeerMessageBytes);
  return connect_tls(address, tls, host_of_node(identity), arguments);
}

Line::Attempt::Attempt(Line& line)
    : started(line.loop_.now()),
      number(line.loop_.random()),
      channel(line.owner_.make_channel(line)),
      pulse(line.calls_, channel, pulse_of(number), kAttemptLimit, line.changed_) {}

Line::Line(CallQueue& calls, std::shared_ptr<Condition> changed, Owner& owner, std::string address,
           std::uint32_t tier)
    : loop_(changed->loop()),
      calls_(calls),
      changed_(std::move(changed)),
      owner_(owner),
      address_(std::move(address)),
      tier_(tier) {}

Task<> Line::run() {
  while (!stopped_) {
    co_await connect();
    co_await watch();
  }
}

void Line::stop() {
  stopped_ = true;
  changed_->notify_all();
}

void Line::hurry(TimePoint since) {
  if (is_up() || last_attempt_ >= since || std::exchange(hurried_, true)) return;
  changed_->notify_all();
}

void Line::insist() {
  if (is_up() || std::exchange(insistent_, true)) return;
  changed_->notify_all();
}

const Reply* Line::failure_since(TimePoint since) const {
  return failure_ && failed_attempt_ >= since ? &*failure_ : nullptr;
}

bool Line::is_silent() const { return failure_ && failure_->why() == kNoAnswer; }

Duration Line::pause_before_attempt(bool others_pending) const {
  if (insistent_) return kHurriedPause;
  if (others_pending) return kOverlapPause;
  return hurried_ ? kHurriedPause : kRetryPause;
}

Task<> Line::connect() {
  std::list<Attempt> attempts;
  while (!stopped_ && !is_up()) {
    const auto ended = std::ranges::find_if(
        attempts, [](const Attempt& attempt) { return attempt.pulse.reply() != nullptr; });
    const TimePoint due = last_attempt_ + pause_before_attempt(!attempts.empty());
    if (ended != attempts.end()) {
      conclude(*ended);
      // The network works now if it refused, so the older ones are not worth waiting for.
      attempts.erase(attempts.begin(), std::next(ended));
    } else if (loop_.now() >= due) {
      hurried_ = insistent_ = false;
      last_attempt_ = attempts.emplace_back(*this).started;
    } else {
      co_await changed_->wait_for(due - loop_.now());
    }
  }
}

void Line::conclude(const Attempt& attempt) {
  const Reply& reply = *attempt.pulse.reply();
  if (reply.outcome.status.ok()) {
    failure_.reset();
    hurried_ = insistent_ = false;
    number_ = attempt.number;
    control_ = attempt.channel;
    health_.connect(loop_.now(), owner_.on_found(*this));
  } else {
    if (!failure_) owner_.on_down(*this, reply);
    failure_ = reply;
    failed_attempt_ = attempt.started;
  }
  changed_->notify_all();
}

Task<> Line::watch() {
  std::optional<UnaryCall> pulse;
  TimePoint due = loop_.now() + kPulseInterval;
  while (!stopped_ && is_up()) {
    if (const Reply* reply = pulse ? pulse->reply() : nullptr) {
      if (!reply->outcome.status.ok()) {
        lose(*reply);
      } else if (health_.answer(loop_.now())) {
        owner_.on_steady(*this);
      }
      pulse.reset();
    } else if (loop_.now() >= due) {
      due = loop_.now() + kPulseInterval;
      if (!pulse) {
        pulse.emplace(calls_, control_, pulse_of(number_), kPulseLimit, changed_);
      } else if (health_.miss()) {
        lose(Reply::unanswered(kNoAnswer));
      }
    } else {
      co_await changed_->wait_for(due - loop_.now());
    }
  }
}

void Line::lose(Reply failure) {
  health_.lose(loop_.now());
  control_ = nullptr;
  owner_.on_down(*this, failure);
  failure_ = std::move(failure);
  failed_attempt_ = {};
  changed_->notify_all();
}

}  // namespace covol::rpc
