#include "cluster/volume_set.h"

#include <algorithm>

#include "base/log.h"
#include "cluster/balance_plan.h"
#include "cluster/settings.h"
#include "cluster/volume_parcels.h"
#include "platform/memory.h"

namespace covol {
namespace {

using namespace std::chrono_literals;

constexpr Duration kStopPatience = 15s;
constexpr Duration kVolumeReportLimit = 1s;
constexpr Duration kIdleInterval = 100ms;
// Candidacy::rank. Those before these are the places among a volume's preferred owners.
constexpr std::uint16_t kOrdinaryRank = kMaxNodes;
constexpr std::uint16_t kWeightlessRank = kOrdinaryRank + 1;
constexpr std::uint16_t kDrainedRank = kWeightlessRank + 1;
// One setting serves hosts of all sizes, and must not get the smallest one's daemon killed.
constexpr std::uint64_t kMaxCachePercentOfMemory = 80;

// A lost incarnation or coordinator says nothing about whether a write was made.
Error as_home_error(const Error& error) {
  const bool passing = error.code == Errc::kFenced || error.code == Errc::kStopped ||
                       error.code == Errc::kOutcomeUnknown || error.code == Errc::kTimedOut ||
                       error.code == Errc::kIo || error.code == Errc::kNotFound;
  return {passing ? Errc::kUnreachable : error.code, error.message};
}

VolumeConfig config_for(const Registry& registry, const VolumeEntry& entry, NodeId self,
                        WallTime now) {
  VolumeConfig config{registry.cluster, entry.id, entry.name, entry.lun_id, self};
  config.dead_after = dead_after(registry);
  config.barrier_wait = barrier_wait(registry);
  config.redirection = redirection_reason(entry, now);
  config.cache_bytes =
      cache_bytes(registry, entry, physical_memory_bytes() / 100 * kMaxCachePercentOfMemory);
  config.unmaps = unmaps(entry);
  for (const RemovedNode& node : registry.removed) config.removed.push_back(node.id);
  return config;
}

Task<> collect(Task<Result<Candidacy>> question, std::vector<Candidacy>& answers) {
  const Result<Candidacy> answer = co_await question;
  if (answer.ok()) answers.push_back(*answer);
}

}  // namespace

VolumeSet::VolumeSet(const Host& host, NodeId self, Recorder record, std::function<void()> on_start)
    : host_(host),
      loop_(host.cluster_thread.loop()),
      self_(self),
      record_(std::move(record)),
      on_start_(std::move(on_start)),
      stopping_(loop_),
      retiring_(loop_) {}

void VolumeSet::learn(const Registry& registry) {
  nodes_.clear();
  for (const NodeEntry& node : registry.nodes) nodes_.emplace(node.id, node.profile.name);
  own_entry_ = *registry.node(self_);
  wishes_.clear();
  allowed_.clear();
  for (const VolumeEntry& entry : registry.volumes) {
    const bool served = entry.is_served_on(self_);
    allowed_[entry.id] =
        !served && entry.availability.forced ? Sacrifice::kOpenFiles : Sacrifice::kNothing;
    if (!served && registry.home != entry.id) continue;
    wishes_.emplace(entry.id, Wish{config_for(registry, entry, self_, loop_.wall_time()), served,
                                   entry.preference});
  }
}

void VolumeSet::inherit(const Registry& registry) {
  if (host_.estate == nullptr) return;
  if (registry.node(self_) != nullptr) learn(registry);
  for (const auto& [id, served_as] : journalled_volumes(*host_.estate)) {
    if (!allowed_.contains(id)) {
      host_.estate->drop_all(parcel_prefix_of(id));
      continue;
    }
    // A new name, or the end of its service, may be waiting for its files to be closed.
    Wish former{config_for(registry, *registry.volume(id), self_, loop_.wall_time()),
                !served_as.empty(), std::nullopt};
    if (former.served) former.config.name = served_as;
    start(former);
  }
}

void VolumeSet::follow(const Registry& registry) {
  if (stopping_.is_set()) return;
  learn(registry);
  for (const auto& [id, wish] : wishes_) {
    if (const Result<HostedVolume*> hosted = find(id); hosted.ok()) {
      (*hosted)->inbox().submit((*hosted)->configure(wish.config, nodes_));
    } else {
      start(wish);
    }
  }
  for (auto& [id, running] : volumes_) {
    if (!is_as_wished(id) && !std::exchange(running.retiring, true)) retiring_.spawn(retire(id));
  }
}

void VolumeSet::start(const Wish& wish) {
  VolumeConfig config = wish.config;
  log::info("{}: starting on LUN {}", config.name, config.lun_id);
  const Uuid id = config.id;
  const std::size_t started = volumes_.size() + retired_.size();
  LoopThread& thread = *host_.volume_threads[started % host_.volume_threads.size()];
  config.record = [this, id, &thread](VolumeEvent event) {
    loop_.post([this, id, time = thread.loop().wall_time(), event = std::move(event)] {
      record_(id, time, event);
    });
  };
  auto hosted = std::make_unique<HostedVolume>(
      host_, thread, std::move(config), wish.served,
      [this, id](std::optional<NodeId> only, Duration limit) { return canvass(id, only, limit); });
  HostedVolume& added = *hosted;
  volumes_.emplace(id, Running{std::move(hosted), wish.config.name, wish.served});
  on_start_();
  added.inbox().submit(added.start(nodes_));
}

bool VolumeSet::is_as_wished(const Uuid& volume) const {
  const auto wish = wishes_.find(volume);
  const Running& running = volumes_.at(volume);
  return wish != wishes_.end() && wish->second.config.name == running.name &&
         wish->second.served == running.served;
}

Task<> VolumeSet::retire(Uuid volume) {
  HostedVolume& hosted = *volumes_.at(volume).hosted;
  bool stopped = false;
  while (!stopped && !stopping_.is_set() && !is_as_wished(volume)) {
    const Sacrifice allowed =
        allowed_.contains(volume) ? allowed_.at(volume) : Sacrifice::kExportsToo;
    const Future<Status> attempt =
        hosted.inbox().call(loop_, hosted.stop_if_idle(kStopPatience, allowed));
    const Status outcome = co_await attempt.get();
    stopped = outcome.ok();
    if (!stopped) co_await stopping_.wait_for(kIdleInterval);
  }
  volumes_.at(volume).retiring = false;
  if (!stopped || stopping_.is_set()) co_return;
  log::info("{}: stopped", volumes_.at(volume).name);
  retired_.push_back(std::move(volumes_.extract(volume).mapped().hosted));
  if (const auto wish = wishes_.find(volume); wish != wishes_.end()) start(wish->second);
}

Task<> VolumeSet::on_each(const std::function<Task<Status>(HostedVolume&)>& make_task) {
  std::vector<Future<Status>> outcomes;
  for (const auto& [id, running] : volumes_) {
    outcomes.push_back(running.hosted->inbox().call(loop_, make_task(*running.hosted)));
  }
  for (const Future<Status>& outcome : outcomes) {
    const Status done = co_await outcome.get();
    INVARIANT(done.ok());
  }
}

Task<> VolumeSet::stop() {
  stopping_.set();
  const std::function stop_one = [](HostedVolume& it) { return it.stop(kStopPatience); };
  co_await on_each(stop_one);
  co_await retiring_.drain();
}

Task<> VolumeSet::prepare_to_freeze() {
  const std::function prepare = [](HostedVolume& it) { return it.prepare_to_freeze(); };
  co_await on_each(prepare);
}

Task<> VolumeSet::freeze() {
  stopping_.set();
  const std::function freeze_one = [](HostedVolume& it) { return it.freeze(); };
  co_await on_each(freeze_one);
}

Result<HostedVolume*> VolumeSet::find(const Uuid& volume) const {
  const auto found = volumes_.find(volume);
  if (found == volumes_.end()) {
    return Error{Errc::kNotFound,
                 "the volume is not in service on this node; see 'covol volume state'"};
  }
  return found->second.hosted.get();
}

Status VolumeSet::accept(const Uuid& volume, NodeId from, Lane lane, IncomingChannel channel) {
  const Result<HostedVolume*> hosted = find(volume);
  if (hosted.ok()) (*hosted)->inbox().submit((*hosted)->accept(from, lane, std::move(channel)));
  return status_of(hosted);
}

std::uint16_t VolumeSet::rank_for(const Uuid& volume) const {
  if (own_entry_.drained) return kDrainedRank;
  if (const auto wish = wishes_.find(volume); wish != wishes_.end()) {
    const std::vector<NodeId> preferred =
        preferred_owners(wish->second.preference, loop_.wall_time());
    const auto place = std::ranges::find(preferred, self_);
    if (place != preferred.end()) return static_cast<std::uint16_t>(place - preferred.begin());
  }
  return weight_of(own_entry_) == 0 ? kWeightlessRank : kOrdinaryRank;
}

Task<Result<Candidacy>> VolumeSet::candidacy(Uuid volume, Duration limit) {
  const TimePoint deadline = loop_.now() + limit;
  std::vector<std::pair<Uuid, Future<Candidacy>>> questions;
  for (const auto& [id, running] : volumes_) {
    questions.emplace_back(id, running.hosted->inbox().call(loop_, running.hosted->candidacy()));
  }
  Candidacy wanted{.node = self_};
  std::uint32_t owned = 0;
  for (const auto& question : questions) {
    const std::optional<Candidacy> answer =
        co_await question.second.get_within(deadline - loop_.now());
    if (answer && answer->coordinating) ++owned;
    if (question.first != volume) continue;
    if (!answer) co_return Error{Errc::kTimedOut, "the volume did not answer in time"};
    wanted = *answer;
  }
  wanted.volumes_owned = owned;
  wanted.eligible = wanted.eligible && !withdrawn_;
  wanted.rank = rank_for(volume);
  wanted.weight = weight_of(own_entry_);
  co_return wanted;
}

Task<std::vector<Candidacy>> VolumeSet::canvass(Uuid volume, std::optional<NodeId> only,
                                                Duration limit) {
  std::vector<Candidacy> answers;
  Gate questions(loop_);
  for (const auto& [node, name] : nodes_) {
    if (only && node != *only) continue;
    questions.spawn(collect(
        node == self_ ? candidacy(volume, limit) : host_.network.nominate(node, volume, limit),
        answers));
  }
  co_await questions.drain();
  std::ranges::sort(answers, {}, &Candidacy::node);
  co_return answers;
}

Task<NodeReport> VolumeSet::report(ReportScope scope) {
  const TimePoint deadline = loop_.now() + kVolumeReportLimit;
  std::vector<std::pair<Uuid, Future<VolumeReport>>> questions;
  for (const auto& [id, running] : volumes_) {
    questions.emplace_back(id, running.hosted->inbox().call(loop_, running.hosted->report(scope)));
  }
  NodeReport report;
  report.stopping = withdrawn_;
  for (const auto& question : questions) {
    std::optional<VolumeReport> answer =
        co_await question.second.get_within(deadline - loop_.now());
    if (!answer) {
      answer.emplace().volume = question.first;
      answer->reasons.emplace_back("the node is too busy to report on this volume");
      answer->running = true;
    } else if (volumes_.contains(question.first) && !is_as_wished(question.first) &&
               !answer->mounted_as.empty()) {
      answer->reasons.emplace_back(
          "its new name or service waits for this node's files to be closed");
    }
    report.volumes.push_back(std::move(*answer));
  }
  co_return report;
}

Task<Status> VolumeSet::wait_until_usable(Uuid volume, Duration limit) {
  const Result<HostedVolume*> hosted = find(volume);
  if (!hosted.ok()) co_return hosted.error();
  const Future<Status> usable = (*hosted)->inbox().call(loop_, (*hosted)->wait_until_usable(limit));
  co_return co_await usable.get();
}

Task<Status> VolumeSet::move(Uuid volume, NodeId successor, std::optional<Epoch> expected) {
  const Result<HostedVolume*> hosted = find(volume);
  if (!hosted.ok()) co_return hosted.error();
  const Future<Status> moved =
      (*hosted)->inbox().call(loop_, (*hosted)->move_to(successor, expected));
  co_return co_await moved.get();
}

Task<Result<StoredRecord>> VolumeSet::read(Uuid volume, Duration limit) {
  std::function<Task<Result<StoredRecord>>(Client&)> call = [](Client& client) {
    return client.read_record(kRegistryKey);
  };
  Result<StoredRecord> record = co_await use(volume, std::move(call), limit);
  if (!record.ok()) co_return as_home_error(record.error());
  co_return record;
}

Task<Status> VolumeSet::write(Uuid volume, std::uint64_t expected_version, Bytes value,
                              Duration limit) {
  std::function<Task<Status>(Client&)> call = [expected_version, value](Client& client) {
    return client.write_record(kRegistryKey, expected_version, value);
  };
  Status written = co_await use(volume, std::move(call), limit);
  if (!written.ok()) co_return as_home_error(written.error());
  co_return written;
}

}  // namespace covol
