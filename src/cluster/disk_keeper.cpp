#include "cluster/disk_keeper.h"

#include "base/log.h"
#include "cluster/disk_placement.h"
#include "cluster/disk_rules.h"
#include "cluster/export_set.h"
#include "cluster/settings.h"
#include "disk/patience.h"

namespace covol {
namespace {

using namespace std::chrono_literals;

constexpr Duration kTendInterval = 500ms;
constexpr Duration kReleasePatience = 500ms;
constexpr Duration kConfirmLimit = 3s;
constexpr Duration kStepDownLimit = 4s;

// The registry cannot be made to fail a change early, so these run on, and own their arguments.

Task<Status> confirm_term(MemberParts& parts, DiskEntry seen) {
  Status fresh = co_await parts.registrar.refresh(kConfirmLimit);
  if (!fresh.ok() || find_disk_in_term(parts.registry(), seen) != nullptr) co_return fresh;
  co_return Error{Errc::kFenced, "the registry has ended this node's ownership"};
}

Task<Status> decline_handover(MemberParts& parts, DiskEntry seen) {
  Registrar::Edit edit = [&](Registry& next) {
    return set_disk_handover(next, seen, std::nullopt);
  };
  co_return co_await parts.registrar.change(std::move(edit));
}

Task<Status> note_serving(MemberParts& parts, DiskEntry seen) {
  Registrar::Edit edit = [&](Registry& next) {
    set_disk_owner_restarting(next, seen, false);
    set_disk_seizable(next, seen, {});
    return Status{};
  };
  co_return co_await parts.registrar.change(std::move(edit));
}

Task<Status> leave_disk(MemberParts& parts, DiskEntry seen, bool had_clients) {
  if (!had_clients) {
    const Result<Overview> overview = co_await survey(parts, ReportScope::kOwnership);
    if (!overview.ok()) co_return overview.error();
    const Result<DiskCandidate> successor =
        co_await find_disk_owner(parts, *overview, seen, std::nullopt);
    if (!successor.ok()) co_return successor.error();
    std::string reason = "its owner was stopping";
    co_return co_await assign_disk(parts, seen, successor->node, std::move(reason), std::nullopt);
  }
  Registrar::Edit edit = [&](Registry& next) {
    set_disk_owner_restarting(next, seen, true);
    return Status{};
  };
  co_return co_await parts.registrar.change(std::move(edit));
}

}  // namespace

DiskKeeper::DiskKeeper(MemberParts& parts, std::string name, LoopThread& thread)
    : parts_(parts),
      name_(std::move(name)),
      thread_(thread),
      wake_(parts.loop),
      tidying_(parts.loop) {}

template <typename T>
Task<T> DiskKeeper::on_thread(Task<T> task) {
  const Future<T> result = thread_.inbox().call(parts_.loop, std::move(task));
  co_return co_await result.get();
}

Task<Status> DiskKeeper::change(Task<Status> task) {
  const Future<Status> outcome =
      parts_.host.cluster_thread.inbox().call(parts_.loop, std::move(task));
  return await_unless(outcome, [this, seen = taken_up_] {
    return stopping_ || find_disk_in_term(parts_.registry(), seen) == nullptr;
  });
}

Task<> DiskKeeper::pause(Duration limit) {
  if (!poked_ && !stopping_) co_await wake_.wait_for(limit);
  poked_ = false;
}

void DiskKeeper::follow() {
  if (hosted_) thread_.inbox().submit(hosted_->set_barrier_wait(barrier_wait(parts_.registry())));
  poked_ = true;
  wake_.notify_all();
}

void DiskKeeper::stop() {
  stopping_ = true;
  wake_.notify_all();
}

Future<Status> DiskKeeper::freeze() const {
  if (hosted_) return thread_.inbox().call(parts_.loop, hosted_->freeze());
  Future<Status> idle(parts_.loop);
  idle.set({});
  return idle;
}

std::optional<Future<DiskHealth>> DiskKeeper::health(DiskTerm term) const {
  if (term != taken_up_.term) return std::nullopt;
  if (hosted_) return thread_.inbox().call(parts_.loop, hosted_->health());
  const Future<DiskHealth> known(parts_.loop);
  known.set(idle_health_);
  return known;
}

std::optional<DiskEntry> DiskKeeper::current() const {
  const DiskEntry* entry = find_disk_in_term(parts_.registry(), taken_up_);
  return entry == nullptr || stopping_ ? std::nullopt : std::optional(*entry);
}

DiskTenureSpec DiskKeeper::spec() const {
  const Registry& registry = parts_.registry();
  DiskTenureSpec spec{registry.cluster, parts_.self,        name_,
                      taken_up_.lun_id, taken_up_.seizable, barrier_wait(registry)};
  spec.confirm_term = [&parts = parts_, &loop = thread_.loop(), seen = taken_up_] {
    return parts.host.cluster_thread.inbox().call(loop, confirm_term(parts, seen));
  };
  return spec;
}

Status DiskKeeper::check_can_serve() const {
  if (parts_.host.exporter == nullptr) return Error{Errc::kUnsupported, "its owner serves no NBD"};
  if (taken_up_.handover || !parts_.exports.has(name_)) return {};
  return Error{Errc::kExists, "its owner has an export of the same name; remove that export"};
}

Task<> DiskKeeper::run() {
  for (;;) {
    const DiskEntry* entry = find_disk(parts_.registry(), name_);
    if (stopping_ || entry == nullptr || entry->owner != parts_.self) {
      if (tidying_.running() == 0) co_return;
      co_await tidying_.drain();
      continue;
    }
    taken_up_ = *entry;
    if (const Status able = check_can_serve(); able.ok()) {
      co_await serve();
    } else {
      idle_health_ = {DiskCondition::kStarting, able.error().message};
    }
    if (current()) co_await pause(kTendInterval);
  }
}

Task<> DiskKeeper::serve() {
  hosted_ = std::make_unique<HostedDisk>(parts_.host, thread_);
  thread_.inbox().submit(hosted_->start(spec()));
  for (std::optional<DiskEntry> entry = current(); entry; entry = current()) {
    const bool over = co_await tend(*entry);
    if (over) break;
    co_await pause(kTendInterval);
  }
  if (stopping_ && hosted_) co_await step_down();
  co_await stop_hosting();
}

Task<bool> DiskKeeper::tend(DiskEntry entry) {
  if (entry.handover) {
    const DiskHandover handover = *entry.handover;
    const bool over = co_await hand_over(entry, handover);
    if (over) co_return true;
  }
  const Status standing = co_await on_thread(hosted_->standing());
  if (!standing.ok()) {
    idle_health_ = {DiskCondition::kStarting, standing.error().message};
    co_return true;
  }
  if ((entry.owner_restarting || !entry.seizable.empty()) && tidying_.running() == 0) {
    const DiskHealth health = co_await on_thread(hosted_->health());
    if (health.condition == DiskCondition::kOnline) tidying_.spawn(tidy(entry));
  }
  co_return false;
}

Task<> DiskKeeper::tidy(DiskEntry entry) {
  Task<Status> noting = change(note_serving(parts_, std::move(entry)));
  const Status noted = co_await noting;
  if (!noted.ok()) log::debug("disk {}: {}", name_, noted.error().message);
}

Task<bool> DiskKeeper::hand_over(DiskEntry entry, DiskHandover handover) {
  const auto check_successor = [&] {
    return handover.successor ? check_may_own_disks(parts_.registry(), *handover.successor)
                              : Status{};
  };
  Status done = check_successor();
  if (done.ok()) done = co_await on_thread(hosted_->shut(handover.force));
  if (!done.ok()) {
    log::info("disk {} stays here: {}", name_, done.error().message);
    Task<Status> declining = change(decline_handover(parts_, entry));
    std::ignore = co_await declining;
    // It may have been shut for an earlier request.
    const DiskHealth health = co_await on_thread(hosted_->health());
    co_return health.condition == DiskCondition::kStopping;
  }
  if (!handover.successor) {
    done = co_await on_thread(hosted_->release(kReleasePatience));
    if (!done.ok()) co_return false;
  }
  idle_health_ = {DiskCondition::kStopping, ""};
  co_await stop_hosting();
  for (std::optional<DiskEntry> now = current();
       now && now->handover == handover && check_successor().ok(); now = current()) {
    Task<Status> assigning =
        change(assign_disk(parts_, entry, handover.successor, handover.reason, std::nullopt));
    done = co_await assigning;
    if (done.ok()) break;
    idle_health_.problem = done.error().message;
    if (current()) co_await pause(kTendInterval);
  }
  co_return true;
}

Task<> DiskKeeper::step_down() {
  const TimePoint deadline = parts_.loop.now() + kStepDownLimit;
  const Status unused = co_await on_thread(hosted_->shut(false));
  idle_health_ = {DiskCondition::kStopping, "its owner is stopping"};
  co_await stop_hosting();
  const DiskEntry* entry = find_disk_in_term(parts_.registry(), taken_up_);
  if (entry == nullptr || entry->handover) co_return;
  const Future<Status> leaving = parts_.host.cluster_thread.inbox().call(
      parts_.loop, leave_disk(parts_, *entry, !unused.ok()));
  const Error late{Errc::kTimedOut, "the cluster did not answer in time"};
  const Status left = co_await result_within(leaving, deadline - parts_.loop.now(), late);
  if (!left.ok()) log::info("disk {} stays with this node: {}", name_, left.error().message);
}

Task<> DiskKeeper::stop_hosting() {
  // From here on, nothing more is sent to it.
  const std::unique_ptr<HostedDisk> hosted = std::move(hosted_);
  if (hosted) std::ignore = co_await on_thread(hosted->stop());
}

}  // namespace covol
