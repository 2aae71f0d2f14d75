#include "volume/volume.h"

#include "base/log.h"
#include "client/volume_client.h"
#include "protocol/local_channel.h"
#include "volume/office.h"
#include "volume/preflight.h"

namespace covol {
namespace {

constexpr Duration kPreflightRetryDelay = std::chrono::seconds(1);
// For I/O in flight to end, and the last heartbeat to be written.
constexpr Duration kLeavingLimit = std::chrono::seconds(5);

// The parts that exist once the LUN has been found.
struct Attachment {
  Attachment(Loop& loop, PathSource& paths, Peers& peers, const VolumeConfig& config,
             const Preflight& found)
      : lun(loop, paths, found.lun, reservation_key(config.cluster, config.self)),
        heartbeat(loop, lun, config.id, config.self, found.own_slot),
        office(heartbeat, peers, config),
        users(loop),
        pulse(loop) {}

  Lun lun;
  Heartbeat heartbeat;
  Office office;
  Gate users;  // The client and the office.
  Gate pulse;
};

class RunningVolume final : public Volume {
 public:
  RunningVolume(Loop& loop, VolumeConfig config, PathSource& paths, Peers& peers)
      : loop_(loop),
        config_(std::move(config)),
        paths_(paths),
        peers_(peers),
        client_(loop, config_.name),
        since_(loop.wall_time()),
        stopping_(loop),
        gate_(loop) {
    gate_.spawn(run());
  }

  Task<> stop(Duration patience) override {
    stopping_.set();
    preflight_.cancel();
    co_await client_.stop(patience);
    if (attachment_) {
      const Future<bool> left(loop_);
      gate_.spawn(leave(left));
      co_await left.get_within(kLeavingLimit);
      attachment_->heartbeat.stop();
      co_await attachment_->lun.stop();
    }
    co_await gate_.drain();
    co_await client_.drain();
  }

  Client& client() override { return client_; }
  void set_dead_after(Duration dead_after) override { config_.dead_after = dead_after; }

  void accept(NodeId from, std::unique_ptr<Channel> channel) override {
    if (attachment_) attachment_->office.accept(from, std::move(channel));
  }

  [[nodiscard]] Candidacy candidacy() const override {
    if (!attachment_) return {.node = config_.self};
    return {.node = config_.self,
            .eligible = attachment_->lun.ready() && attachment_->heartbeat.health().ok() &&
                        !stopping_.is_set(),
            .coordinating = attachment_->office.coordinating()};
  }

  [[nodiscard]] VolumeState state() const override {
    VolumeState state{.mode = mode(), .read_latency = client_.read_latency()};
    state.since = state.mode == mode_ ? since_ : loop_.wall_time();
    if (!attachment_) {
      state.reasons = {preflight_problem_};
      return state;
    }
    state.paths = attachment_->lun.paths();
    if (const Link* link = client_.current_link()) state.incarnation = link->incarnation();
    const Sighting* sighting = attachment_->heartbeat.latest();
    if (sighting != nullptr && sighting->roster.epoch != Epoch{}) {
      state.epoch = sighting->roster.epoch;
      state.coordinator = sighting->roster.coordinator;
    }
    state.reasons = reasons(state.paths);
    return state;
  }

 private:
  Task<> run() {
    while (!stopping_.is_set() && !attachment_) {
      preflight_ = {};
      const Result<Preflight> found = co_await run_preflight(loop_, paths_, config_, preflight_);
      if (found.ok() && !stopping_.is_set()) attach(*found);
      if (found.ok() || stopping_.is_set()) break;
      if (preflight_problem_ != found.error().message) {
        preflight_problem_ = found.error().message;
        log::warning("{}: unavailable: {}", config_.name, preflight_problem_);
      }
      co_await stopping_.wait_for(kPreflightRetryDelay);
    }
    while (!stopping_.is_set()) {
      note_mode();
      // A twin is using this node's key. Registering again and again would keep fencing it.
      if (!attachment_->heartbeat.health().ok()) co_await attachment_->lun.stop();
      co_await stopping_.wait_for(kHeartbeatInterval);
    }
  }

  void attach(const Preflight& found) {
    attachment_ = std::make_unique<Attachment>(loop_, paths_, peers_, config_, found);
    attachment_->lun.start();
    attachment_->pulse.spawn(attachment_->heartbeat.run());
    attachment_->users.spawn(attachment_->office.run());
    attachment_->users.spawn(
        client_.run(attachment_->heartbeat, [this](NodeId node) { return dial(node); }));
  }

  std::unique_ptr<Channel> dial(NodeId node) {
    if (node != config_.self) return peers_.dial(node);
    auto [near, far] = make_local_channel(loop_);
    accept(node, std::move(far));
    return std::move(near);
  }

  // In order, so that the last heartbeat can say that this node has no I/O left.
  Task<> leave(Future<bool> left) {
    Attachment& it = *attachment_;
    it.office.resign();
    co_await it.users.drain();
    it.heartbeat.stop();
    co_await it.pulse.drain();
    co_await it.heartbeat.sign_off();
    co_await it.lun.unregister();
    left.set(true);
  }

  [[nodiscard]] VolumeMode mode() const {
    if (!attachment_ || !attachment_->heartbeat.health().ok()) return VolumeMode::kUnavailable;
    const Link* link = client_.current_link();
    if (link != nullptr && link->lease().is_open()) return VolumeMode::kDirect;
    return mode_ == VolumeMode::kUnavailable ? mode_ : VolumeMode::kPaused;
  }

  void note_mode() {
    const VolumeState now = state();
    if (now.mode == mode_) return;
    mode_ = now.mode;
    since_ = now.since;
    if (now.mode == VolumeMode::kDirect) {
      log::info("{}: direct I/O", config_.name);
    } else {
      log::warning("{}: I/O waits: {}", config_.name,
                   now.reasons.empty() ? "" : now.reasons.front());
    }
  }

  [[nodiscard]] std::vector<std::string> reasons(const std::vector<PathState>& paths) const {
    const Heartbeat& heartbeat = attachment_->heartbeat;
    if (!heartbeat.health().ok()) return {heartbeat.health().error().message};
    std::vector<std::string> found;
    for (const PathState& path : paths) {
      if (!path.up && !path.problem.empty()) found.push_back(path.problem);
    }
    if (!heartbeat.problem().empty()) found.push_back(heartbeat.problem());
    if (!attachment_->office.problem().empty()) found.push_back(attachment_->office.problem());
    const Link* link = client_.current_link();
    if (link == nullptr || link->incarnation() == Incarnation{}) {
      found.emplace_back("waiting to be admitted by the coordinator");
    } else if (!link->lease().is_open()) {
      found.emplace_back("the heartbeat on the LUN is overdue");
    } else if (!link->attached()) {
      found.emplace_back("no connection to the coordinator; I/O goes on under existing grants");
    }
    return found;
  }

  Loop& loop_;
  VolumeConfig config_;
  PathSource& paths_;
  Peers& peers_;
  std::unique_ptr<Attachment> attachment_;
  VolumeClient client_;
  Cancellation preflight_;
  std::string preflight_problem_ = "looking for the LUN";
  VolumeMode mode_ = VolumeMode::kUnavailable;
  WallTime since_;
  Event stopping_;
  Gate gate_;
};

}  // namespace

std::unique_ptr<Volume> Volume::start(Loop& loop, VolumeConfig config, PathSource& paths,
                                      Peers& peers) {
  return std::make_unique<RunningVolume>(loop, std::move(config), paths, peers);
}

}  // namespace covol
