// The initiator's side of the simulated wire, and the test's handles on the target.
#include "support/target/sim_target.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <set>

#include "lun/split.h"
#include "support/target/reports.h"
#include "support/target/target_core.h"

namespace covol::test {
namespace {

using namespace std::chrono_literals;

Error session_lost() { return {Errc::kUnreachable, "the session was lost"}; }

// One session's connection. What is on its way keeps it alive.
class Wire : public std::enable_shared_from_this<Wire> {
 public:
  struct Arrival {
    ScsiReply reply;
    Bytes data_in;
  };
  using Pending = Future<Result<Arrival>>;

  Wire(std::shared_ptr<TargetCore> core, Loop& process, std::size_t path)
      : core_(std::move(core)), process_(process), path_(path) {}
  Wire(const Wire&) = delete;
  Wire& operator=(const Wire&) = delete;
  ~Wire() { core_->log_out(session_); }

  bool log_in(std::string initiator, std::optional<std::size_t> member) {
    const auto session = core_->log_in({std::move(initiator), path_, member}, [this] { close(); });
    session_ = session.value_or(SessionId{});
    return session.has_value();
  }

  [[nodiscard]] std::size_t path() const { return path_; }
  [[nodiscard]] bool closed() const { return closed_; }

  void close() {
    closed_ = true;
    for (const auto& [tag, pending] : std::exchange(pending_, {})) pending.set(session_lost());
  }

  // Nothing is delivered while there is any obstacle, in either direction; but a hold lets replies
  // through.
  enum class Obstacle : std::uint8_t { kHold, kSilence, kFreeze };

  void block(Obstacle obstacle) {
    obstacles_.insert(obstacle);
    if (obstacle == Obstacle::kSilence) ++silences_;
  }
  void unblock(Obstacle obstacle) {
    obstacles_.erase(obstacle);
    for (auto& deliver : std::exchange(held_, {})) transmit(std::move(deliver));
    for (auto& deliver : std::exchange(held_replies_, {})) reply(std::move(deliver));
  }
  void end_silence_after(Duration delay) {
    core_->loop.start_timer(delay, [self = shared_from_this(), silences = silences_] {
      if (self->silences_ == silences) self->unblock(Obstacle::kSilence);
    });
  }
  [[nodiscard]] bool reaches_target() const {
    return !closed_ && !obstacles_.contains(Obstacle::kHold) &&
           !obstacles_.contains(Obstacle::kSilence);
  }

  Pending send(const ScsiCommand& command) {
    Bytes data_out(total_bytes(command.data_out));
    std::size_t at = 0;
    for (const ByteView part : command.data_out) {
      if (!part.empty()) std::memcpy(&data_out[at], part.data(), part.size());
      at += part.size();
    }
    const ScsiCommand header{.cdb = command.cdb, .cdb_bytes = command.cdb_bytes};
    const std::uint64_t serial = ++core_->commands_sent;
    return request(
        [header, serial, data = std::move(data_out)](Wire& wire, std::uint64_t tag) mutable {
          wire.core_->receive(wire.session_, serial, header, std::move(data), wire.answerer(tag));
        });
  }

  Pending reset_lun() {
    return request([](Wire& wire, std::uint64_t tag) {
      wire.core_->reset_lun(wire.session_, [answer = wire.answerer(tag)] { answer({}, {}); });
    });
  }

 private:
  template <typename Deliver>
  Pending request(Deliver deliver) {
    const Pending pending(process_);
    if (closed_) {
      pending.set(session_lost());
      return pending;
    }
    const std::uint64_t tag = ++tags_;
    pending_.emplace(tag, pending);
    transmit([tag, call = std::move(deliver)](Wire& wire) mutable { call(wire, tag); });
    return pending;
  }

  // In order, as on a TCP connection.
  void transmit(std::function<void(Wire&)> deliver) {
    if (!obstacles_.empty()) {
      held_.push_back(std::move(deliver));
      return;
    }
    SimLoop& loop = core_->loop;
    last_arrival_ = std::max(last_arrival_, loop.now() + core_->leg());
    loop.start_timer(last_arrival_ - loop.now(),
                     [self = shared_from_this(), call = std::move(deliver)] { call(*self); });
  }

  void reply(std::function<void(Wire&)> deliver) {
    if (obstacles_.contains(Obstacle::kSilence) || obstacles_.contains(Obstacle::kFreeze)) {
      held_replies_.push_back(std::move(deliver));
      return;
    }
    core_->loop.start_timer(
        core_->leg(), [self = shared_from_this(), call = std::move(deliver)] { call(*self); });
  }

  TargetCore::Answer answerer(std::uint64_t tag) {
    return [self = shared_from_this(), tag](ScsiReply reply, Bytes data_in) {
      self->reply([tag, arrival = Arrival{reply, std::move(data_in)}](Wire& wire) mutable {
        if (const auto entry = wire.pending_.extract(tag)) entry.mapped().set(std::move(arrival));
      });
    };
  }

  std::shared_ptr<TargetCore> core_;
  Loop& process_;
  std::size_t path_;
  SessionId session_{};
  bool closed_ = false;
  std::set<Obstacle> obstacles_;
  std::uint64_t silences_ = 0;
  std::vector<std::function<void(Wire&)>> held_;
  std::vector<std::function<void(Wire&)>> held_replies_;
  TimePoint last_arrival_{};
  std::map<std::uint64_t, Pending> pending_;
  std::uint64_t tags_ = 0;
};

class SimPath final : public ScsiPath {
 public:
  SimPath(std::shared_ptr<Wire> wire, std::shared_ptr<SimInitiator::SendHook> hook)
      : wire_(std::move(wire)), hook_(std::move(hook)) {}
  ~SimPath() override { wire_->close(); }

  Task<Result<ScsiReply>> execute(ScsiCommand command) override {
    INVARIANT(command.data_out.size() <= kMaxPartsPerCommand);
    if (*hook_) (*hook_)(wire_->path(), command);
    const Wire::Pending pending = wire_->send(command);
    Result<Wire::Arrival> arrival = co_await pending.get();
    if (!arrival.ok()) co_return arrival.error();
    if (wire_->closed()) co_return session_lost();
    const std::size_t count = std::min(arrival->data_in.size(), command.data_in.size());
    command.data_in.assign(ByteView(arrival->data_in).first(count));
    arrival->reply.residual_bytes += command.data_in.size() - count;
    co_return arrival->reply;
  }

  Task<Status> reset_lun(Duration limit) override {
    const Wire::Pending pending = wire_->reset_lun();
    const std::optional<Result<Wire::Arrival>> arrival = co_await pending.get_within(limit);
    if (!arrival) co_return Error{Errc::kTimedOut, "the LUN RESET was not answered"};
    co_return status_of(*arrival);
  }

  [[nodiscard]] bool reaches_target() const override { return wire_->reaches_target(); }
  void close() override { wire_->close(); }

 private:
  std::shared_ptr<Wire> wire_;
  std::shared_ptr<SimInitiator::SendHook> hook_;
};

class Initiator final : public SimInitiator {
 public:
  Initiator(std::shared_ptr<TargetCore> core, Loop& process, std::string name,
            std::size_t path_count)
      : core_(std::move(core)), process_(process), name_(std::move(name)), links_(path_count) {}

  [[nodiscard]] std::size_t path_count() const override { return links_.size(); }
  [[nodiscard]] std::string describe(std::size_t index) const override {
    return fmt::format("portal{}", index + 1);
  }

  Task<Result<std::unique_ptr<ScsiPath>>> open(std::size_t index, SessionRole role,
                                               Cancellation cancellation) override {
    const auto member = role == SessionRole::kMember ? std::optional(index) : std::nullopt;
    return open_as(member, index, std::move(cancellation));
  }

  Task<Status> end_session(std::size_t index, std::size_t via, Cancellation cancellation) override {
    const Result<std::unique_ptr<ScsiPath>> path = co_await open_as(index, via, cancellation);
    co_return status_of(path);
  }

  void sever() override {
    severed_ = true;
    drop_sessions();
  }

  void drop_sessions() override {
    for (const auto& wire : wires()) wire->close();
  }

  void set_cut(std::size_t path, bool cut) override {
    links_.at(path).cut = cut;
    for (const auto& wire : wires()) {
      if (cut && wire->path() == path) wire->close();
    }
  }

  void hold() override {
    for (const auto& wire : wires()) {
      wire->block(Wire::Obstacle::kHold);
      held_.push_back(wire);
    }
  }

  void release() override {
    for (const auto& wire : std::exchange(held_, {})) wire->unblock(Wire::Obstacle::kHold);
  }

  void set_silent(std::size_t path, bool silent) override {
    std::optional<TimePoint>& since = links_.at(path).silent_since;
    if (silent == since.has_value()) return;
    SimLoop& loop = core_->loop;
    const Duration lasted = loop.now() - since.value_or(loop.now());
    since = silent ? std::optional(loop.now()) : std::nullopt;
    for (const auto& wire : wires()) {
      if (wire->path() != path) continue;
      if (silent) {
        wire->block(Wire::Obstacle::kSilence);
        links_[path].blocked.push_back(wire);
      } else {
        wire->end_silence_after(loop.between(0s, std::min<Duration>(lasted, 120s)));
      }
    }
    if (!silent) links_[path].blocked.clear();
  }

  void set_frozen(std::size_t path, bool frozen) override {
    links_.at(path).frozen = frozen;
    for (const auto& wire : wires()) {
      if (wire->path() != path) continue;
      if (frozen) {
        wire->block(Wire::Obstacle::kFreeze);
        links_[path].blocked.push_back(wire);
      } else {
        wire->unblock(Wire::Obstacle::kFreeze);
      }
    }
  }

  void refuse_logins(bool refuse) override { refusing_ = refuse; }
  void before_each_command(SendHook hook) override { *hook_ = std::move(hook); }

 private:
  struct Link {
    bool cut = false;
    bool frozen = false;
    std::optional<TimePoint> silent_since;
    std::vector<std::shared_ptr<Wire>> blocked;  // Kept, for what they have yet to deliver.
  };

  Task<Result<std::unique_ptr<ScsiPath>>> open_as(std::optional<std::size_t> member,
                                                  std::size_t index, Cancellation cancellation) {
    const Link& link = links_.at(index);
    const auto cancelled = std::make_shared<Event>(process_);
    cancellation.on_cancel([cancelled] { cancelled->set(); });
    if (!link.frozen && !link.silent_since) co_await cancelled->wait_for(4 * core_->leg());
    const bool unanswered = link.frozen || link.silent_since;
    if (unanswered) co_await cancelled->wait_for(5s);
    const bool fails = unanswered || link.cut || severed_ || refusing_ || cancellation.cancelled();
    auto wire = std::make_shared<Wire>(core_, process_, index);
    if (fails || !wire->log_in(name_, member)) {
      co_return Error{Errc::kUnreachable, "cannot connect to " + describe(index)};
    }
    cancellation.on_cancel([weak = std::weak_ptr(wire)] {
      if (const auto alive = weak.lock()) alive->close();
    });
    std::erase_if(wires_, [](const std::weak_ptr<Wire>& old) { return old.expired(); });
    wires_.push_back(wire);
    std::unique_ptr<ScsiPath> path = std::make_unique<SimPath>(std::move(wire), hook_);
    co_return path;
  }

  [[nodiscard]] std::vector<std::shared_ptr<Wire>> wires() const {
    std::vector<std::shared_ptr<Wire>> alive;
    for (const std::weak_ptr<Wire>& wire : wires_) {
      if (!wire.expired()) alive.push_back(wire.lock());
    }
    return alive;
  }

  std::shared_ptr<TargetCore> core_;
  Loop& process_;
  std::string name_;
  std::shared_ptr<SendHook> hook_ = std::make_shared<SendHook>();
  std::vector<Link> links_;
  bool refusing_ = false;
  bool severed_ = false;
  std::vector<std::weak_ptr<Wire>> wires_;
  std::vector<std::shared_ptr<Wire>> held_;
};

}  // namespace

SimTarget::SimTarget(SimLoop& loop, SimTargetOptions options)
    : core_(std::make_shared<TargetCore>(loop, std::move(options))) {}

SimTarget::~SimTarget() { core_->power_cut(); }

std::unique_ptr<SimInitiator> SimTarget::connect(std::string name, std::size_t path_count) {
  return connect(std::move(name), path_count, core_->loop);
}

std::unique_ptr<SimInitiator> SimTarget::connect(std::string name, std::size_t path_count,
                                                 Loop& process) {
  return std::make_unique<Initiator>(core_, process, std::move(name), path_count);
}

void SimTarget::resize(std::uint64_t size_bytes, std::optional<std::size_t> stale_path) {
  SimTargetOptions& options = core_->options;
  options.stale_sizes.clear();
  if (stale_path) options.stale_sizes[*stale_path] = options.size_bytes;
  options.size_bytes = size_bytes;
}

LunInfo SimTarget::info() const {
  const SimTargetOptions& options = core_->options;
  const std::uint32_t limit = options.max_transfer_bytes;
  return {.id = options.id,
          .vendor = std::string(vendor_of(options)),
          .product = std::string(kSimProduct),
          .size_bytes = options.size_bytes,
          .sector_bytes = options.sector_bytes,
          .max_transfer_bytes = std::min<std::uint32_t>(limit == 0 ? UINT32_MAX : limit, kMiB)};
}

void SimTarget::power_cut() { core_->power_cut(); }
void SimTarget::kill() { core_->kill(); }
void SimTarget::power_on() { core_->powered = true; }
bool SimTarget::powered() const { return core_->powered; }

void SimTarget::before_each_read(std::function<void(DiskOffset, std::size_t)> hook) {
  core_->read_hook = std::move(hook);
}

void SimTarget::before_each_write(std::function<void(const SimWrite&)> hook) {
  core_->write_hook = std::move(hook);
}

void SimTarget::set_write_delay(Duration delay) {
  delay_each_write([delay](const SimWrite&) { return delay; });
}

void SimTarget::delay_each_write(std::function<Duration(const SimWrite&)> hook) {
  core_->write_delay = std::move(hook);
}

void SimTarget::set_reset_delay(Duration delay) { core_->reset_delay = delay; }

void SimTarget::set_port(std::size_t path, PortAccess access, bool announce) {
  core_->set_port(path, access, announce);
}

void SimTarget::intercept(std::function<std::optional<ScsiReply>(const ScsiCommand&)> hook) {
  core_->intercept_hook = std::move(hook);
}

const SimCounters& SimTarget::counters() const { return core_->counters; }
std::uint64_t SimTarget::trace_hash() const { return core_->trace_hash; }
std::vector<ReservationKey> SimTarget::keys() const { return core_->reservations.keys(); }
std::optional<Reservation> SimTarget::reservation() const {
  return core_->reservations.reservation();
}

Bytes SimTarget::peek(DiskOffset offset, std::size_t bytes) const {
  return core_->medium.read(raw(offset), bytes);
}

Blocks SimTarget::image() const { return core_->medium.written(); }
void SimTarget::start_from(const Blocks& image) { core_->medium.set_backing(image); }

void SimTarget::poke(DiskOffset offset, ByteView data) {
  core_->medium.write(raw(offset), Bytes(data.begin(), data.end()));
  core_->medium.flush_all();
}

}  // namespace covol::test
