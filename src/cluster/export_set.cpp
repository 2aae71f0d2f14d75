#include "cluster/export_set.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/log.h"
#include "base/text.h"

namespace covol {
namespace {

using namespace std::chrono_literals;

constexpr Duration kExportChangeLimit = 15s;
constexpr Duration kExportHealthLimit = 1s;

// From the loop `caller` to that of the inbox.
Task<Status> call_across(Loop& caller, Inbox& inbox, Task<Status> task) {
  const Future<Status> outcome = inbox.call(caller, std::move(task));
  co_return co_await outcome.get();
}

Task<Status> close_on(Loop& caller, HostedVolume& volume, const std::string& name, bool force) {
  return call_across(caller, volume.inbox(), volume.close_export(name, force));
}

}  // namespace

ExportSet::ExportSet(const Host& host, const StateFolder& folder, const Registry& registry,
                     VolumeSet& volumes, const std::vector<ExportRecord>& stored)
    : host_(host),
      loop_(host.cluster_thread.loop()),
      folder_(folder),
      registry_(registry),
      volumes_(volumes),
      disk_(loop_.make_worker()),
      saving_(loop_),
      changes_(loop_) {
  for (const ExportRecord& record : stored) entries_[record.name] = {record, Stage::kDormant};
}

void ExportSet::restore() {
  if (host_.exporter == nullptr) return;
  for (auto& [name, entry] : entries_) {
    const Result<HostedVolume*> volume = volumes_.find(entry.record.volume);
    if (entry.stage != Stage::kDormant || !volume.ok() || !(*volume)->is_served()) continue;
    entry.stage = Stage::kActive;
    (*volume)->inbox().submit((*volume)->restore_export(order_for(entry.record, **volume)));
  }
}

ExportOrder ExportSet::order_for(const ExportRecord& record, HostedVolume& volume) {
  ExportOrder order{record.name, record.inode, record.read_only, record.memo, record.vhost_socket};
  order.store_memo = [this, name = record.name, &volume](ExportMemo memo) {
    return call_across(volume.loop(), host_.cluster_thread.inbox(), store_memo(name, memo));
  };
  return order;
}

Status ExportSet::check_new(const NewExport& request) const {
  if (host_.exporter == nullptr) return Error{Errc::kUnsupported, "this node serves no exports"};
  if (Status named = check_name("export", request.name); !named.ok()) return named;
  if (request.read_only && request.incoming) {
    return Error{Errc::kInvalidArgument,
                 "read-only exports may overlap as they are, so such a one cannot be incoming"};
  }
  if (entries_.contains(request.name)) {
    return Error{Errc::kExists,
                 fmt::format("node {} already has an export named {}; choose another name",
                             host_.profile.name, request.name)};
  }
  if (std::ranges::count(registry_.disks, request.name, &DiskEntry::name) != 0) {
    return Error{Errc::kExists,
                 fmt::format("the cluster has a disk named {}, which NBD clients ask for by that "
                             "name; choose another",
                             request.name)};
  }
  if (entries_.size() >= kMaxExportsPerNode) {
    return Error{Errc::kRefused, fmt::format("node {} has {} exports and can take no more",
                                             host_.profile.name, kMaxExportsPerNode)};
  }
  if (request.vhost_socket.empty()) return {};
  for (const auto& [name, entry] : entries_) {
    if (entry.record.vhost_socket != request.vhost_socket) continue;
    return Error{Errc::kExists, fmt::format("export {} already has that socket", name)};
  }
  return host_.exporter->check_vhost_socket(request.vhost_socket);
}

Task<Result<ExportReport>> ExportSet::add(NewExport request) {
  if (Status valid = check_new(request); !valid.ok()) co_return valid.error();
  const Result<VolumePath> path = parse_volume_path(request.path);
  if (!path.ok()) co_return path.error();
  const Result<VolumeEntry> volume = registry_.volume_named(path->volume);
  if (!volume.ok()) co_return volume.error();
  const Result<HostedVolume*> hosted = volumes_.find(volume->id);
  if (!hosted.ok() || !(*hosted)->is_served()) {
    co_return Error{
        Errc::kRefused,
        fmt::format("volume {} is not in service on this node; see 'covol volume state'",
                    volume->name)};
  }

  entries_[request.name].record = {.name = request.name,
                                   .volume = volume->id,
                                   .path = fmt::to_string(fmt::join(path->components, "/")),
                                   .read_only = request.read_only,
                                   .memo = host_.exporter->first_memo(request.incoming),
                                   .vhost_socket = request.vhost_socket};
  Task<Status> opening = open(request.name, *path, **hosted);
  const Status opened = co_await carry_out(std::move(opening));
  if (!opened.ok()) co_return opened.error().within("cannot add export " + request.name);

  const std::vector<ExportReport> reports = co_await list();
  const auto added = std::ranges::find(reports, request.name, &ExportReport::name);
  if (added == reports.end()) co_return Error{Errc::kConflict, "the export was removed at once"};
  co_return *added;
}

Task<Status> ExportSet::remove(std::string name, bool force) {
  const auto found = entries_.find(name);
  if (found == entries_.end()) {
    co_return Error{Errc::kNotFound,
                    fmt::format("node {} has no export named '{}'; 'covol export list' shows those "
                                "that it has",
                                host_.profile.name, printable(name))};
  }
  const Stage stage = found->second.stage;
  if (stage == Stage::kOpening || stage == Stage::kStoring || stage == Stage::kClosing) {
    co_return Error{Errc::kConflict,
                    fmt::format("export {} is still being {}; see 'covol volume state'", name,
                                stage == Stage::kClosing ? "removed" : "added")};
  }
  Task<Status> closing = close(name, force);
  const Status closed = co_await carry_out(std::move(closing));
  if (closed.ok()) co_return closed;
  if (!closed.is(Errc::kRefused)) co_return closed.error().within("cannot remove export " + name);
  co_return Error{Errc::kRefused,
                  closed.error().message + "; wait for that to end, or add --force"};
}

Task<Status> ExportSet::carry_out(Task<Status> change) {
  const Future<Status> outcome(loop_);
  changes_.spawn(deliver(std::move(change), outcome));
  const Error late{Errc::kTimedOut,
                   "its volume does not answer, so this goes on in the background; see 'covol "
                   "export list' and 'covol volume state'"};
  co_return co_await result_within(outcome, kExportChangeLimit, late);
}

Task<Status> ExportSet::open(std::string name, VolumePath path, HostedVolume& volume) {
  Entry& entry = entries_.at(name);
  const Future<Result<InodeId>> opening = volume.inbox().call(
      loop_, volume.open_export(std::move(path), order_for(entry.record, volume)));
  const Result<InodeId> inode = co_await opening.get();
  if (!inode.ok()) {
    entries_.erase(name);
    co_return inode.error();
  }
  entry.record.inode = *inode;
  entry.stage = Stage::kStoring;
  Status saved = co_await save("");
  if (!saved.ok()) {
    [[maybe_unused]] const Status undone = co_await close(name, true);
    entries_.erase(name);
    co_return saved;
  }
  entry.stage = Stage::kActive;
  volume.inbox().submit(volume.publish_export(name));
  log::info("added export {}", name);
  co_return saved;
}

Task<Status> ExportSet::close(std::string name, bool force) {
  Entry& entry = entries_.at(name);
  const Stage before = std::exchange(entry.stage, Stage::kClosing);
  if (const Result<HostedVolume*> volume = volumes_.find(entry.record.volume); volume.ok()) {
    const TimePoint began = loop_.now();
    Status closed = co_await close_on(loop_, **volume, name, force);
    if (closed.is(Errc::kIo) && loop_.now() - began >= kExportChangeLimit) {
      // Nobody is left to hear that it has failed. Brought back as after a restart, it tells the
      // next caller.
      std::ignore = co_await close_on(loop_, **volume, name, force);
      entry.stage = Stage::kDormant;
      restore();
      co_return closed;
    }
    if (!closed.ok()) {
      entry.stage = before;
      co_return closed;
    }
  }
  Status saved = co_await save(name);
  if (saved.ok()) {
    entries_.erase(name);
    log::info("removed export {}", name);
  } else {
    entry.stage = Stage::kClosed;
  }
  co_return saved;
}

Task<Status> ExportSet::store_memo(std::string name, ExportMemo memo) {
  entries_.at(name).record.memo = memo;
  co_return co_await save("");
}

Task<Status> ExportSet::save(std::string without) {
  const Semaphore::Permit turn = co_await saving_.acquire();
  std::vector<ExportRecord> records;
  for (const auto& [name, entry] : entries_) {
    if (entry.stage != Stage::kOpening && name != without) records.push_back(entry.record);
  }
  Status saved;
  std::function<void()> job = [&] { saved = folder_.save_exports(records); };
  co_await disk_->run(std::move(job));
  co_return saved;
}

Task<std::vector<ExportReport>> ExportSet::list() {
  const TimePoint deadline = loop_.now() + kExportHealthLimit;
  std::map<Uuid, Future<ExportHealths>> questions;
  for (const auto& [name, entry] : entries_) {
    const Result<HostedVolume*> volume = volumes_.find(entry.record.volume);
    if (!volume.ok() || questions.contains(entry.record.volume)) continue;
    questions.emplace(entry.record.volume,
                      (*volume)->inbox().call(loop_, (*volume)->export_healths()));
  }
  ExportHealths healths;
  for (const auto& question : questions) {
    std::optional<ExportHealths> answer =
        co_await question.second.get_within(deadline - loop_.now());
    if (answer) healths.merge(*answer);
  }
  std::vector<ExportReport> reports;
  reports.reserve(entries_.size());
  for (const auto& [name, entry] : entries_) reports.push_back(report_on(entry, healths));
  co_return reports;
}

ExportReport ExportSet::report_on(const Entry& entry, const ExportHealths& healths) const {
  const ExportRecord& record = entry.record;
  const VolumeEntry* volume = registry_.volume(record.volume);
  const std::string volume_name = volume != nullptr ? volume->name : record.volume.to_string();
  const auto known = healths.find(record.name);
  ExportHealth health{.problem = "its volume does not answer on this node"};
  if (known != healths.end()) health = known->second;
  if (volume == nullptr) health = {ExportCondition::kFailed, "its volume was removed"};
  if (entry.stage == Stage::kOpening || entry.stage == Stage::kStoring) {
    health = {.problem = "it is being added"};
  } else if (entry.stage == Stage::kClosing) {
    health.problem = "it is being removed";
  } else if (entry.stage == Stage::kClosed) {
    health = {ExportCondition::kFailed, "the state folder cannot be written; remove it again"};
  }
  return {.name = record.name,
          .node = host_.profile.name,
          .volume = volume_name,
          .path = volume_name + "/" + record.path,
          .read_only = record.read_only,
          .uri = host_.exporter != nullptr ? host_.exporter->uri_of(record.name) : "",
          .vhost_socket = record.vhost_socket,
          .health = std::move(health)};
}

}  // namespace covol
