#include "cluster/hosted_volume.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "base/log.h"
#include "cluster/volume_parcels.h"
#include "platform/memory.h"

namespace covol {
namespace {

using namespace std::chrono_literals;

constexpr Duration kReadyPollInterval = 50ms;
constexpr Duration kMountRetryInterval = 2s;
constexpr Duration kSpaceLimit = 500ms;
constexpr Duration kExportsPatience = 4s;
// Before a restart, while I/O goes on; and then while that of other volumes may be waiting.
constexpr Duration kPreparingPatience = 5s;
constexpr Duration kRestingPatience = 500ms;
constexpr std::uint64_t kShrinkStepBytes = 32 * kMiB;
constexpr Duration kShrinkPause = 1ms;
// Calls cannot be cancelled, so those whose callers have given up must not pile up for ever.
constexpr std::size_t kMaxWaitingCalls = 256;

std::uint32_t microseconds_of(Duration duration) {
  const auto count = std::chrono::ceil<std::chrono::microseconds>(duration).count();
  return static_cast<std::uint32_t>(
      std::clamp<std::int64_t>(count, 0, std::numeric_limits<std::uint32_t>::max()));
}

}  // namespace

HostedVolume::HostedVolume(const Host& host, LoopThread& thread, VolumeConfig config, bool served,
                           Canvasser canvasser)
    : host_(host),
      thread_(thread),
      config_(std::move(config)),
      served_(served),
      canvasser_(std::move(canvasser)),
      exports_(thread, host.exporter, export_prefix_of(config_.id)),
      usable_(thread.loop()),
      stopping_(thread.loop()),
      stopped_(thread.loop()),
      mounting_(thread.loop()),
      resizing_(thread.loop()),
      calls_(thread.loop()) {}

Task<> HostedVolume::start(NodeNames names) {
  exports_.set_node_names(std::move(names));
  const ReservationKey key = reservation_key(config_.cluster, config_.self);
  paths_ = host_.luns.paths_to(thread_.loop(), config_.lun_id, key);
  if (host_.estate != nullptr) {
    journal_ = keep_journal(*host_.estate, config_.id, served_ ? config_.name : "");
  }
  volume_ = Volume::start(thread_.loop(), config_, *paths_, *this, journal_.get());
  // Their handles are unknown, and their numbers will be given out again.
  if (host_.estate != nullptr && !volume_->is_heir()) {
    const std::string prefix = front_end_prefix_of(config_.id);
    if (!host_.estate->names(prefix).empty()) {
      log::error("{}: the last covold's journal cannot be read, so its open files give errors",
                 config_.name);
    }
    host_.estate->drop_all(prefix);
  }
  meter_ = std::make_unique<VolumeMeter>(thread_.loop(), *volume_);
  if (served_) mounting_.spawn(mount_when_ready());
  co_return;
}

Task<> HostedVolume::take_up_inheritance() {
  const std::string prefix = front_end_prefix_of(config_.id);
  TimePoint deadline = thread_.loop().now() + kResumeLimit;
  for (bool attached = false; !attached && !stopping_.is_set();) {
    attached = co_await volume_->await_attachment(kReadyPollInterval);
    if (attached || thread_.loop().now() < deadline) continue;
    deadline = TimePoint::max();
    log::error("{}: still unavailable after the restart, so its open files give errors",
               config_.name);
    host_.estate->drop_all(prefix);
    volume_->close_unclaimed();
  }
  if (stopping_.is_set()) co_return;
  if (host_.mounter != nullptr) {
    mount_ =
        co_await host_.mounter->resume(thread_.loop(), volume_->client(), config_.name, prefix);
  }
  exports_.start(volume_->client());
  host_.estate->drop_all(export_prefix_of(config_.id));
  volume_->close_unclaimed();
}

Task<> HostedVolume::mount_when_ready() {
  if (volume_->is_heir()) co_await take_up_inheritance();
  while (!stopping_.is_set() && volume_->state().mode == VolumeMode::kUnavailable) {
    co_await stopping_.wait_for(kReadyPollInterval);
  }
  if (!stopping_.is_set()) exports_.start(volume_->client());
  const std::string prefix = front_end_prefix_of(config_.id);
  while (!stopping_.is_set() && host_.mounter != nullptr && !mount_) {
    Result<std::unique_ptr<Mount>> mounted =
        co_await host_.mounter->mount(thread_.loop(), volume_->client(), config_.name, prefix);
    if (mounted.ok()) {
      mount_ = std::move(*mounted);
      mount_problem_.clear();
      log::info("{}: mounted at {}", config_.name, host_.mounter->path_of(config_.name));
      break;
    }
    if (mount_problem_ != mounted.error().message) {
      mount_problem_ = mounted.error().message;
      log::error("{}: {}", config_.name, mount_problem_);
    }
    co_await stopping_.wait_for(kMountRetryInterval);
  }
  usable_.set();
}

Task<Status> HostedVolume::stop_if_idle(Duration patience, Sacrifice allowed) {
  const Error busy{Errc::kRefused, "files are open"};
  const auto is_busy = [&] {
    return !stopping_.is_set() && allowed != Sacrifice::kExportsToo &&
           (!exports_.healths().empty() ||
            (allowed == Sacrifice::kNothing && meter_->open_handles() > 0));
  };
  if (is_busy()) co_return busy;
  if (allowed == Sacrifice::kOpenFiles && !stopping_.is_set()) {
    // The others may have writes to commit.
    const Future<bool> left(thread_.loop());
    calls_.spawn(deliver(volume_->await_others_leaving(patience), left));
    const bool all_left = co_await left.get();
    if (!all_left) log::warning("{}: stopping before every other node has", config_.name);
    if (is_busy()) co_return busy;
  }
  co_return co_await stop(patience);
}

Task<Status> HostedVolume::stop(Duration patience) {
  if (stopping_.is_set()) {
    co_await stopped_.wait();
    co_return Status{};
  }
  stopping_.set();
  if (host_.estate != nullptr) host_.estate->drop_all(parcel_prefix_of(config_.id));
  co_await mounting_.drain();
  if (mount_) co_await mount_->detach();
  co_await exports_.stop(kExportsPatience);
  co_await volume_->stop(patience);
  if (mount_) co_await mount_->stop();
  co_await exports_.drain();
  co_await resizing_.drain();
  co_await calls_.drain();
  co_await meter_->drain();
  meter_.reset();
  mount_.reset();
  volume_.reset();
  journal_.reset();
  paths_.reset();
  stopped_.set();
  co_return Status{};
}

Task<Status> HostedVolume::prepare_to_freeze() {
  if (stopping_.is_set()) co_return Status{};
  const Future<Status> prepared(thread_.loop());
  calls_.spawn(deliver(volume_->prepare_to_freeze(kPreparingPatience), prepared));
  co_return co_await prepared.get();
}

Task<Status> HostedVolume::freeze() {
  Loop& loop = thread_.loop();
  const TimePoint deadline = loop.now() + kRestingPatience;
  while (!stopping_.is_set() && mount_ && !mount_->is_at_rest() && loop.now() < deadline) {
    // Writes go on, and the successor would have to read back all that are not flushed.
    const Future<Status> prepared(loop);
    calls_.spawn(deliver(volume_->prepare_to_freeze(deadline - loop.now()), prepared));
    std::ignore = co_await prepared.get();
    co_await sleep(loop, 1ms);
  }
  if (stopping_.is_set()) co_return Status{};
  // All in one turn of the loop, so that the clients have heard just what the journal holds.
  stopping_.set();
  exports_.freeze();
  if (mount_) mount_->freeze();
  volume_->freeze();
  co_await volume_->stop(Duration::zero());
  co_return Status{};
}

Task<> HostedVolume::configure(VolumeConfig config, NodeNames names) {
  if (stopping_.is_set()) co_return;
  exports_.set_node_names(std::move(names));
  volume_->set_dead_after(config.dead_after);
  volume_->set_barrier_wait(config.barrier_wait);
  volume_->set_redirection(std::move(config.redirection));
  volume_->set_unmapping(config.unmaps);
  volume_->set_removed(std::move(config.removed));
  cache_bytes_ = config.cache_bytes;
  if (resizing_.running() == 0) resizing_.spawn(resize_cache());
}

// Emptying a large cache at once would hold up the heartbeat.
Task<> HostedVolume::resize_cache() {
  while (!stopping_.is_set()) {
    const CacheUsage cache = volume_->state().cache;
    if (cache.used_bytes > cache_bytes_ + kShrinkStepBytes) {
      volume_->set_cache_size(cache.used_bytes - kShrinkStepBytes);
      co_await stopping_.wait_for(kShrinkPause);
      continue;
    }
    volume_->set_cache_size(cache_bytes_);
    if (cache.size_bytes <= cache_bytes_) co_return;
    const std::unique_ptr<Worker> worker = thread_.loop().make_worker();
    std::function<void()> job = release_free_memory;
    co_await worker->run(std::move(job));
  }
}

Task<Status> HostedVolume::move_to(NodeId successor, std::optional<Epoch> expected) {
  if (Status serving = check_serving(); !serving.ok()) co_return serving;
  const Future<Status> moved(thread_.loop());
  calls_.spawn(deliver(volume_->move_to(successor, expected), moved));
  co_return co_await moved.get();
}

Task<Result<InodeId>> HostedVolume::open_export(VolumePath path, ExportOrder order) {
  std::function<Task<Result<InodeId>>(Client&)> call = [&](Client& client) {
    return exports_.open(client, std::move(path), std::move(order));
  };
  co_return co_await use(std::move(call));
}

Task<> HostedVolume::publish_export(std::string name) {
  exports_.publish(name);
  co_return;
}

Task<> HostedVolume::restore_export(ExportOrder order) {
  exports_.restore(std::move(order));
  co_return;
}

Task<Status> HostedVolume::close_export(std::string name, bool force) {
  const Future<Status> closed(thread_.loop());
  calls_.spawn(deliver(exports_.close(std::move(name), force), closed));
  co_return co_await closed.get();
}

Task<ExportHealths> HostedVolume::export_healths() { co_return exports_.healths(); }

Task<> HostedVolume::accept(NodeId from, Lane lane, IncomingChannel channel) {
  std::unique_ptr<Channel> bound = channel(thread_.loop());
  if (volume_) volume_->accept(from, lane, std::move(bound));
  co_return;
}

Task<Candidacy> HostedVolume::candidacy() {
  Candidacy answer;
  if (volume_) answer = volume_->candidacy();
  answer.node = config_.self;
  co_return answer;
}

VolumeReport HostedVolume::state() const {
  if (stopping_.is_set()) {
    return {.volume = config_.id,
            .reasons = {"the node is stopping the volume"},
            .running = !stopped_.is_set()};
  }
  const VolumeState state = volume_->state();
  VolumeReport report{.volume = config_.id,
                      .mode = state.mode,
                      .reasons = state.reasons,
                      .since = state.since,
                      .coordinator = state.coordinator,
                      .epoch = state.epoch,
                      .read_latency_us = microseconds_of(state.read_latency),
                      .cache = state.cache};
  const Candidacy candidacy = volume_->candidacy();
  report.coordinating = candidacy.coordinating;
  report.eligible = candidacy.eligible;
  report.running = true;
  report.has_stragglers = state.has_stragglers;
  const std::string problem = mount_ ? mount_->absence() : mount_problem_;
  const bool mounted = usable_.is_set() && problem.empty();
  if (mounted) report.mounted_as = config_.name;
  for (const auto& [name, health] : exports_.healths()) report.exports.push_back(name);
  for (const PathState& path : state.paths) {
    report.paths.push_back({path.portal, path.up, path.problem, path.condition});
  }
  if (!served_) {
    report.mode = VolumeMode::kUnavailable;
    report.reasons.insert(report.reasons.begin(),
                          "it is out of service here, and runs only to store the registry");
  } else if (!mounted && report.mode != VolumeMode::kUnavailable) {
    report.mode = VolumeMode::kUnavailable;
    report.reasons.push_back(problem.empty() ? "it is being mounted"
                                             : "it is not mounted: " + problem);
  }
  return report;
}

Task<VolumeReport> HostedVolume::report(ReportScope scope) {
  VolumeReport report = state();
  if (meter_) report.activity.open_handles = static_cast<std::uint32_t>(meter_->open_handles());
  if (report.mode == VolumeMode::kUnavailable || calls_.running() >= kMaxWaitingCalls)
    co_return report;
  const Future<VolumeActivity> activity(thread_.loop());
  calls_.spawn(deliver(meter_->measure(scope), activity));
  if (scope != ReportScope::kOwnership) {
    const Future<SpaceUsage> space(thread_.loop());
    calls_.spawn(deliver(volume_->client().space(), space));
    report.space = co_await space.get_within(kSpaceLimit);
  }
  report.activity = co_await activity.get();
  co_return report;
}

Task<Status> HostedVolume::wait_until_usable(Duration limit) {
  co_await usable_.wait_for(limit);
  if (usable_.is_set() && !stopping_.is_set()) co_return Status{};
  co_return Error{Errc::kUnreachable, fmt::format("{}", fmt::join(state().reasons, "; "))};
}

Status HostedVolume::check_serving() const {
  if (stopping_.is_set()) return Error{Errc::kUnreachable, "the volume is stopping on this node"};
  const VolumeState state = volume_->state();
  if (state.mode == VolumeMode::kUnavailable || state.mode == VolumeMode::kPaused) {
    return Error{Errc::kUnreachable,
                 fmt::format("volume {} is {} on this node: {}", config_.name,
                             state.mode == VolumeMode::kPaused ? "paused" : "unavailable",
                             fmt::join(state.reasons, "; "))};
  }
  if (calls_.running() >= kMaxWaitingCalls) {
    return Error{Errc::kUnreachable,
                 fmt::format("the owner of volume {} does not answer", config_.name)};
  }
  return {};
}

std::unique_ptr<Channel> HostedVolume::dial(NodeId node, Lane lane) {
  return host_.network.dial(thread_.loop(), node, config_.id, lane);
}

Task<std::vector<Candidacy>> HostedVolume::canvass(Duration limit) {
  const Future<std::vector<Candidacy>> answers =
      host_.cluster_thread.inbox().call(thread_.loop(), canvasser_(std::nullopt, limit));
  co_return co_await answers.get();
}

Task<std::optional<Candidacy>> HostedVolume::ask(NodeId node, Duration limit) {
  const Future<std::vector<Candidacy>> question =
      host_.cluster_thread.inbox().call(thread_.loop(), canvasser_(node, limit));
  const std::vector<Candidacy> answers = co_await question.get();
  if (answers.empty()) co_return std::nullopt;
  co_return answers.front();
}

}  // namespace covol
