#include "cluster/disk_set.h"

#include "cluster/disk_keeper.h"
#include "cluster/disk_scout.h"
#include "cluster/disk_steering.h"
#include "cluster/disk_watch.h"
#include "cluster/export_set.h"

namespace covol {
namespace {

constexpr Duration kDiskHealthLimit = std::chrono::milliseconds(500);

Task<> run_scout(std::shared_ptr<DiskScout> scout) { co_await scout->run(); }

}  // namespace

struct DiskSet::Jobs {
  explicit Jobs(MemberParts& parts)
      : watch(std::make_shared<DiskWatch>(parts)), running(parts.loop) {}

  Task<> run_keeper(std::string name) {
    co_await keepers.at(name).run();
    keepers.erase(name);
  }

  std::map<std::string, DiskKeeper> keepers;                 // By name.
  std::map<std::string, std::shared_ptr<DiskScout>> scouts;  // By the LUN's id.
  const std::shared_ptr<DiskWatch> watch;
  std::size_t keepers_started = 0;
  bool stopping = false;
  Gate running;
};

DiskSet::DiskSet(MemberParts& parts) : parts_(parts) {}
DiskSet::~DiskSet() = default;

void DiskSet::start() {
  jobs_ = std::make_unique<Jobs>(parts_);
  follow();
}

void DiskSet::follow() {
  if (!jobs_ || jobs_->stopping) return;
  const Registry& registry = parts_.registry();
  std::erase_if(jobs_->scouts, [&](const auto& scout) {
    const bool gone = registry.disk_on(scout.first) == nullptr;
    if (gone) scout.second->stop();
    return gone;
  });
  for (auto& [name, keeper] : jobs_->keepers) keeper.follow();
  const std::vector<LoopThread*>& threads = parts_.host.volume_threads;
  for (const DiskEntry& disk : registry.disks) {
    if (std::shared_ptr<DiskScout>& scout = jobs_->scouts[disk.lun_id]; !scout) {
      scout = std::make_shared<DiskScout>(parts_.host, registry.cluster, disk.lun_id);
      jobs_->running.spawn(run_scout(scout));
    }
    if (disk.owner != parts_.self || jobs_->keepers.contains(disk.name)) continue;
    // Volumes take the threads from the other end.
    LoopThread& thread = *threads[threads.size() - 1 - jobs_->keepers_started++ % threads.size()];
    jobs_->keepers.try_emplace(disk.name, parts_, disk.name, thread);
    jobs_->running.spawn(jobs_->run_keeper(disk.name));
  }
  jobs_->watch->follow();
}

Task<> DiskSet::stop() {
  if (!jobs_) co_return;
  jobs_->stopping = true;
  jobs_->watch->stop();
  for (const auto& [lun_id, scout] : std::exchange(jobs_->scouts, {})) scout->stop();
  for (auto& [name, keeper] : jobs_->keepers) keeper.stop();
  co_await jobs_->running.drain();
}

Task<> DiskSet::freeze() {
  if (!jobs_) co_return;
  std::vector<Future<Status>> freezes;
  for (const auto& [name, keeper] : jobs_->keepers) freezes.push_back(keeper.freeze());
  for (const Future<Status>& frozen : freezes) std::ignore = co_await frozen.get();
}

Task<std::vector<DiskReport>> DiskSet::report() {
  std::vector<DiskReport> reports;
  if (!jobs_) co_return reports;
  std::map<std::size_t, Future<DiskHealth>> questions;
  for (const DiskEntry& disk : parts_.registry().disks) {
    DiskReport report{.name = disk.name, .term = disk.term};
    report.name_taken = parts_.exports.has(disk.name);
    const auto scout = jobs_->scouts.find(disk.lun_id);
    if (scout != jobs_->scouts.end()) scout->second->fill_in(report);
    if (const auto keeper = jobs_->keepers.find(disk.name); keeper != jobs_->keepers.end()) {
      const std::optional<Future<DiskHealth>> health = keeper->second.health(disk.term);
      if (health) questions.emplace(reports.size(), *health);
    }
    reports.push_back(std::move(report));
  }
  const TimePoint deadline = parts_.loop.now() + kDiskHealthLimit;
  for (const auto& question : questions) {
    const std::optional<DiskHealth> answer =
        co_await question.second.get_within(deadline - parts_.loop.now());
    DiskHealth health = answer.value_or(
        DiskHealth{DiskCondition::kPaused, "its owner is too busy to report on it"});
    DiskReport& report = reports[question.first];
    if (parts_.host.exporter != nullptr) health.uri = parts_.host.exporter->uri_of(report.name);
    report.health = std::move(health);
  }
  co_return reports;
}

Task<std::vector<std::string>> DiskSet::vacate(NodeId node) { return move_disks_off(parts_, node); }

}  // namespace covol
