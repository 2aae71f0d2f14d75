// The initiator's side of the simulated wire, and the test's handles on the target.
#include "support/target/sim_target.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "lun/split.h"
#include "support/target/reports.h"
#include "support/target/target_core.h"

namespace covol::test {
namespace {

Error session_lost() { return {Errc::kUnreachable, "the session was lost"}; }

// One session's connection. What is on its way keeps it alive.
class Wire : public std::enable_shared_from_this<Wire> {
 public:
  struct Arrival {
    ScsiReply reply;
    Bytes data_in;
  };
  using Pending = Future<Result<Arrival>>;

  Wire(std::shared_ptr<TargetCore> core, std::size_t path) : core_(std::move(core)), path_(path) {}
  Wire(const Wire&) = delete;
  Wire& operator=(const Wire&) = delete;
  ~Wire() { core_->log_out(session_); }

  bool log_in(std::string initiator) {
    const auto session = core_->log_in(std::move(initiator), [this] { close(); });
    session_ = session.value_or(SessionId{});
    return session.has_value();
  }

  [[nodiscard]] std::size_t path() const { return path_; }
  [[nodiscard]] bool closed() const { return closed_; }

  void close() {
    closed_ = true;
    for (const auto& [tag, pending] : std::exchange(pending_, {})) pending.set(session_lost());
  }

  void hold() { holding_ = true; }
  void release() {
    holding_ = false;
    for (auto& deliver : std::exchange(held_, {})) transmit(std::move(deliver));
  }

  Pending send(const ScsiCommand& command) {
    Bytes data_out(total_bytes(command.data_out));
    std::size_t at = 0;
    for (const ByteView part : command.data_out) {
      if (!part.empty()) std::memcpy(&data_out[at], part.data(), part.size());
      at += part.size();
    }
    const ScsiCommand header{.cdb = command.cdb, .cdb_bytes = command.cdb_bytes};
    return request([header, data = std::move(data_out)](Wire& wire, std::uint64_t tag) mutable {
      wire.core_->receive(wire.session_, header, std::move(data), wire.answerer(tag));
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
    const Pending pending(core_->loop);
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
    if (holding_) {
      held_.push_back(std::move(deliver));
      return;
    }
    SimLoop& loop = core_->loop;
    last_arrival_ = std::max(last_arrival_, loop.now() + core_->leg());
    loop.start_timer(last_arrival_ - loop.now(),
                     [self = shared_from_this(), call = std::move(deliver)] { call(*self); });
  }

  TargetCore::Answer answerer(std::uint64_t tag) {
    return [self = shared_from_this(), tag](ScsiReply reply, Bytes data_in) {
      self->core_->loop.start_timer(
          self->core_->leg(), [self, tag, arrival = Arrival{reply, std::move(data_in)}]() mutable {
            if (const auto entry = self->pending_.extract(tag)) {
              entry.mapped().set(std::move(arrival));
            }
          });
    };
  }

  std::shared_ptr<TargetCore> core_;
  std::size_t path_;
  SessionId session_{};
  bool closed_ = false;
  bool holding_ = false;
  std::vector<std::function<void(Wire&)>> held_;
  TimePoint last_arrival_{};
  std::map<std::uint64_t, Pending> pending_;
  std::uint64_t tags_ = 0;
};

class SimPath final : public ScsiPath {
 public:
  explicit SimPath(std::shared_ptr<Wire> wire) : wire_(std::move(wire)) {}
  ~SimPath() override { wire_->close(); }

  Task<Result<ScsiReply>> execute(ScsiCommand command) override {
    INVARIANT(command.data_out.size() <= kMaxPartsPerCommand);
    const Wire::Pending pending = wire_->send(command);
    Result<Wire::Arrival> arrival = co_await pending.get();
    if (!arrival.ok()) co_return arrival.error();
    if (wire_->closed()) co_return session_lost();
    const std::size_t count = std::min(arrival->data_in.size(), command.data_in.size());
    if (count > 0) std::memcpy(command.data_in.data(), arrival->data_in.data(), count);
    arrival->reply.residual_bytes += command.data_in.size() - count;
    co_return arrival->reply;
  }

  Task<Status> reset_lun(Duration limit) override {
    const Wire::Pending pending = wire_->reset_lun();
    const std::optional<Result<Wire::Arrival>> arrival = co_await pending.get_within(limit);
    if (!arrival) co_return Error{Errc::kTimedOut, "the LUN RESET was not answered"};
    co_return status_of(*arrival);
  }

  void close() override { wire_->close(); }

 private:
  std::shared_ptr<Wire> wire_;
};

class Initiator final : public SimInitiator {
 public:
  Initiator(std::shared_ptr<TargetCore> core, std::string name, std::size_t path_count)
      : core_(std::move(core)), name_(std::move(name)), cut_(path_count) {}

  [[nodiscard]] std::size_t path_count() const override { return cut_.size(); }
  [[nodiscard]] std::string describe(std::size_t index) const override {
    return fmt::format("portal{}", index + 1);
  }

  // As with tgt and no CHAP, a member's login leaves its predecessor alive.
  Task<Result<std::unique_ptr<ScsiPath>>> open(std::size_t index, SessionRole /*role*/) override {
    co_await sleep(core_->loop, 4 * core_->leg());
    auto wire = std::make_shared<Wire>(core_, index);
    if (severed_ || cut_.at(index) || !wire->log_in(name_)) {
      co_return Error{Errc::kUnreachable, "cannot connect to " + describe(index)};
    }
    std::erase_if(wires_, [](const std::weak_ptr<Wire>& old) { return old.expired(); });
    wires_.push_back(wire);
    std::unique_ptr<ScsiPath> path = std::make_unique<SimPath>(std::move(wire));
    co_return path;
  }

  void sever() override {
    severed_ = true;
    drop_sessions();
  }

  void drop_sessions() override {
    for (const auto& wire : wires()) wire->close();
  }

  void set_cut(std::size_t path, bool cut) override {
    cut_.at(path) = cut;
    for (const auto& wire : wires()) {
      if (cut && wire->path() == path) wire->close();
    }
  }

  void hold() override {
    for (const auto& wire : wires()) {
      wire->hold();
      held_.push_back(wire);
    }
  }

  void release() override {
    for (const auto& wire : std::exchange(held_, {})) wire->release();
  }

 private:
  [[nodiscard]] std::vector<std::shared_ptr<Wire>> wires() const {
    std::vector<std::shared_ptr<Wire>> alive;
    for (const std::weak_ptr<Wire>& wire : wires_) {
      if (!wire.expired()) alive.push_back(wire.lock());
    }
    return alive;
  }

  std::shared_ptr<TargetCore> core_;
  std::string name_;
  std::vector<bool> cut_;
  bool severed_ = false;
  std::vector<std::weak_ptr<Wire>> wires_;
  std::vector<std::shared_ptr<Wire>> held_;
};

}  // namespace

SimTarget::SimTarget(SimLoop& loop, SimTargetOptions options)
    : core_(std::make_shared<TargetCore>(loop, std::move(options))) {}

SimTarget::~SimTarget() { core_->power_cut(); }

std::unique_ptr<SimInitiator> SimTarget::connect(std::string name, std::size_t path_count) {
  return std::make_unique<Initiator>(core_, std::move(name), path_count);
}

LunInfo SimTarget::info() const {
  const SimTargetOptions& options = core_->options;
  const std::uint32_t limit = options.max_transfer_bytes;
  return {.id = options.id,
          .vendor = std::string(kSimVendor),
          .product = std::string(kSimProduct),
          .size_bytes = options.size_bytes,
          .sector_bytes = options.sector_bytes,
          .max_transfer_bytes = std::min<std::uint32_t>(limit == 0 ? UINT32_MAX : limit, kMiB)};
}

void SimTarget::power_cut() { core_->power_cut(); }
void SimTarget::power_on() { core_->powered = true; }
bool SimTarget::powered() const { return core_->powered; }

void SimTarget::before_each_write(std::function<void(const SimWrite&)> hook) {
  core_->write_hook = std::move(hook);
}

void SimTarget::set_write_delay(Duration delay) { core_->write_delay = delay; }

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

void SimTarget::poke(DiskOffset offset, ByteView data) {
  core_->medium.write(raw(offset), Bytes(data.begin(), data.end()));
  core_->medium.flush_all();
}

}  // namespace covol::test
