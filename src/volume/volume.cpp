#include "volume/volume.h"

#include <algorithm>

#include "base/log.h"
#include "protocol/local_channel.h"
#include "volume/attachment.h"
#include "volume/chronicle.h"

namespace covol {
namespace {

constexpr Duration kPreflightRetryDelay = std::chrono::seconds(1);
// For I/O in flight to end, and the last heartbeat to be written.
constexpr Duration kLeavingLimit = std::chrono::seconds(5);
// The same, while all of the node's guests wait. The next process settles what is left.
constexpr Duration kFrozenLeavingLimit = std::chrono::milliseconds(500);
constexpr Duration kSuccessorAnswerLimit = std::chrono::seconds(1);

class RunningVolume final : public Volume {
 public:
  RunningVolume(Loop& loop, VolumeConfig config, PathSource& paths, Peers& peers, LastingLog* log)
      : loop_(loop),
        config_(std::move(config)),
        paths_(paths),
        peers_(peers),
        client_(loop, config_.name, log),
        is_heir_(client_.legacy().has_value()),
        chronicle_(config_, loop.wall_time()),
        attached_(loop),
        stopping_(loop),
        gate_(loop) {
    client_.set_file_redirected(!config_.redirection.empty());
    client_.cache().resize(config_.cache_bytes);
    gate_.spawn(run());
  }

  Task<> stop(Duration patience) override {
    stopping_.set();
    preflight_.cancel();
    co_await client_.stop(patience);
    if (attachment_) {
      const Future<bool> left(loop_);
      gate_.spawn(leave(left));
      co_await left.get_within(frozen_ ? kFrozenLeavingLimit : kLeavingLimit);
      attachment_->heartbeat.stop();
      co_await attachment_->route.stop();
    }
    co_await gate_.drain();
    co_await client_.drain();
  }

  [[nodiscard]] bool is_heir() const override { return is_heir_; }
  void close_unclaimed() override { client_.close_unclaimed(); }
  Task<Status> prepare_to_freeze(Duration patience) override {
    co_await client_.prepare_to_freeze(patience);
    co_return Status{};
  }

  Task<bool> await_attachment(Duration limit) override {
    co_await attached_.wait_for(limit);
    co_return attachment_ != nullptr;
  }

  void freeze() override {
    frozen_ = true;
    stopping_.set();
    client_.freeze();
    if (attachment_) attachment_->heartbeat.set_restarting(true);
  }

  Task<bool> await_others_leaving(Duration limit) override {
    if (!candidacy().coordinating) co_return true;
    Heartbeat& heartbeat = attachment_->heartbeat;
    const std::vector<RosterEntry> entries = heartbeat.latest()->roster.entries;
    const auto remains = [&](const RosterEntry& entry) {
      return entry.node != config_.self && heartbeat.latest()->roster.admits(entry.incarnation);
    };
    const TimePoint deadline = loop_.now() + limit;
    while (std::ranges::any_of(entries, remains) && loop_.now() < deadline && !stopping_.is_set()) {
      co_await heartbeat.changed().wait_for(deadline - loop_.now());
    }
    co_return std::ranges::none_of(entries, remains);
  }

  Client& client() override { return client_; }
  void set_dead_after(Duration dead_after) override { config_.dead_after = dead_after; }

  void set_barrier_wait(Duration wait) override {
    config_.barrier_wait = wait;
    if (attachment_) attachment_->lun.set_barrier_wait(wait);
  }

  void set_cache_size(std::uint64_t size_bytes) override { client_.cache().resize(size_bytes); }
  void set_unmapping(bool unmaps) override { config_.unmaps = unmaps; }
  void set_removed(std::vector<NodeId> nodes) override { config_.removed = std::move(nodes); }

  void set_redirection(std::string reason) override {
    config_.redirection = std::move(reason);
    client_.set_file_redirected(!config_.redirection.empty());
  }

  Task<Status> move_to(NodeId successor, std::optional<Epoch> expected) override {
    const std::optional<Candidacy> chosen = co_await peers_.ask(successor, kSuccessorAnswerLimit);
    if (!chosen || chosen->refused) {
      co_return Error{Errc::kUnreachable, "that node does not answer"};
    }
    if (chosen->coordinating) co_return Status{};
    if (!chosen->eligible) {
      co_return Error{Errc::kRefused, chosen->stranded
                                          ? "that node has no working path to the LUN"
                                          : "that node is stopping, or was evicted twice lately"};
    }
    const Link* link = client_.current_link();
    if (link == nullptr || !link->attached() || stopping_.is_set()) {
      co_return Error{Errc::kUnreachable, "this node does not reach the volume's owner"};
    }
    if (expected && expected != link->leadership().epoch) {
      co_return Error{Errc::kConflict, "its owner has changed meanwhile"};
    }
    const Future<Status> outcome(loop_);
    gate_.spawn(ask_for_hand_over(link->leadership().epoch, successor, outcome));
    const std::optional<Status> asked =
        co_await outcome.get_within(move_limit(config_.barrier_wait));
    if (!asked) co_return Error{Errc::kTimedOut, "no owner has answered since it was asked for"};
    if (!asked->ok()) co_return *asked;
    link = client_.current_link();
    if (link != nullptr && link->leadership().coordinator == successor) co_return Status{};
    co_return Error{Errc::kRefused, "that node did not take over"};
  }

  void accept(NodeId from, Lane lane, std::unique_ptr<Channel> channel) override {
    if (attachment_) attachment_->office.accept(from, lane, std::move(channel));
  }

  [[nodiscard]] Candidacy candidacy() const override {
    if (!attachment_) return {.node = config_.self, .stranded = true};
    Candidacy answer = attachment_->candidacy();
    answer.eligible = answer.eligible && !stopping_.is_set();
    return answer;
  }

  [[nodiscard]] VolumeState state() const override {
    VolumeState state{
        .mode = mode(), .read_latency = client_.read_latency(), .cache = client_.cache().usage()};
    state.since = state.mode == chronicle_.mode() ? chronicle_.since() : loop_.wall_time();
    if (!attachment_) {
      state.reasons = {preflight_problem_};
      return state;
    }
    state.paths = attachment_->lun.paths();
    state.has_stragglers = attachment_->office.has_stragglers();
    if (const Link* link = client_.current_link()) state.incarnation = link->incarnation();
    const Sighting* sighting = attachment_->heartbeat.latest();
    if (sighting != nullptr && sighting->roster.epoch != Epoch{}) {
      state.epoch = sighting->roster.epoch;
      state.coordinator = sighting->roster.coordinator;
    }
    state.reasons = attachment_->reasons(state.paths);
    return state;
  }

 private:
  Task<> run() {
    while (!stopping_.is_set() && !attachment_) {
      preflight_ = {};
      const std::optional<Legacy>& legacy = client_.legacy();
      const std::uint64_t predecessor = legacy ? legacy->life.process : 0;
      const Result<Preflight> found =
          co_await run_preflight(loop_, paths_, peers_, config_, predecessor, preflight_);
      if (found.ok() && !stopping_.is_set()) attach(*found);
      if (found.ok() || stopping_.is_set()) break;
      if (preflight_problem_ != found.error().message) {
        preflight_problem_ = found.error().message;
        log::warning("{}: unavailable: {}", config_.name, preflight_problem_);
      }
      co_await stopping_.wait_for(kPreflightRetryDelay);
    }
    while (!stopping_.is_set()) {
      chronicle_.observe(state());
      // A twin is using this node's key, or the node was removed. It must not register again.
      if (!attachment_->heartbeat.health().ok()) co_await attachment_->route.stop();
      co_await stopping_.wait_for(kHeartbeatInterval);
    }
  }

  void attach(const Preflight& found) {
    attachment_ = std::make_unique<Attachment>(loop_, paths_, peers_, config_, client_, found);
    attachment_->lun.set_barrier_wait(config_.barrier_wait);
    const std::optional<Legacy>& legacy = client_.legacy();
    const bool in_doubt = legacy && !legacy->rested && legacy->incarnation != Incarnation{};
    if (legacy) {
      config_.record({EventKind::kRestarted, config_.self,
                      legacy->rested ? "its last daemon ended in good order"
                                     : "its last daemon crashed, or left writes in doubt"});
    }
    attachment_->route.start(in_doubt ? std::optional(legacy->incarnation) : std::nullopt);
    attachment_->pulse.spawn(attachment_->heartbeat.run());
    attachment_->users.spawn(attachment_->office.run());
    attachment_->users.spawn(
        client_.run(attachment_->heartbeat, [this](NodeId node) { return dial(node); }));
    attached_.set();
  }

  std::unique_ptr<Channel> dial(NodeId node) {
    if (node != config_.self) return peers_.dial(node, Lane::kRequests);
    auto [near, far] = make_local_channel(loop_);
    accept(node, Lane::kRequests, std::move(far));
    return std::move(near);
  }

  // In order, so that the last heartbeat can say that this node has no I/O left.
  Task<> leave(Future<bool> left) {
    Attachment& it = *attachment_;
    it.office.resign();
    co_await it.users.drain();
    if (frozen_ && it.route.is_settled()) client_.note_rest();
    it.heartbeat.stop();
    co_await it.pulse.drain();
    co_await it.heartbeat.sign_off();
    co_await it.lun.unregister();
    left.set(true);
  }

  [[nodiscard]] VolumeMode mode() const {
    const VolumeMode mode = attachment_ ? attachment_->mode() : VolumeMode::kUnavailable;
    const bool starting =
        mode == VolumeMode::kPaused && chronicle_.mode() == VolumeMode::kUnavailable;
    return starting ? VolumeMode::kUnavailable : mode;
  }

  Task<> ask_for_hand_over(Epoch epoch, NodeId successor, Future<Status> outcome) {
    Status status = co_await client_.ask_for_hand_over(epoch, successor);
    outcome.set(std::move(status));
  }

  Loop& loop_;
  VolumeConfig config_;
  PathSource& paths_;
  Peers& peers_;
  std::unique_ptr<Attachment> attachment_;  // Outlives the client's handles, which refer to it.
  VolumeClient client_;
  const bool is_heir_;
  bool frozen_ = false;
  Cancellation preflight_;
  std::string preflight_problem_ = "looking for the LUN";
  Chronicle chronicle_;
  Event attached_;
  Event stopping_;
  Gate gate_;
};

}  // namespace

std::unique_ptr<Volume> Volume::start(Loop& loop, VolumeConfig config, PathSource& paths,
                                      Peers& peers, LastingLog* log) {
  return std::make_unique<RunningVolume>(loop, std::move(config), paths, peers, log);
}

}  // namespace covol
