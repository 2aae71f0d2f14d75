#include "rpc/admin_replies.h"

#include <fmt/format.h>

#include "base/text.h"
#include "cluster/balance_plan.h"
#include "cluster/file_holders.h"
#include "cluster/fitness.h"

namespace covol::rpc {
namespace {

namespace pb = admin::v1;

pb::VolumeMode to_proto(VolumeMode mode) {
  switch (mode) {
    case VolumeMode::kDirect:
      return pb::VOLUME_MODE_DIRECT;
    case VolumeMode::kBlockRedirected:
      return pb::VOLUME_MODE_BLOCK_REDIRECTED;
    case VolumeMode::kFileRedirected:
      return pb::VOLUME_MODE_FILE_REDIRECTED;
    case VolumeMode::kPaused:
      return pb::VOLUME_MODE_PAUSED;
    case VolumeMode::kUnavailable:
      return pb::VOLUME_MODE_UNAVAILABLE;
  }
  return pb::VOLUME_MODE_UNAVAILABLE;  // A mode of a newer peer.
}

pb::PathCondition to_proto(PathCondition condition) {
  switch (condition) {
    case PathCondition::kDown:
      return pb::PATH_CONDITION_DOWN;
    case PathCondition::kJoining:
      return pb::PATH_CONDITION_JOINING;
    case PathCondition::kSilent:
      return pb::PATH_CONDITION_SILENT;
    case PathCondition::kActive:
      return pb::PATH_CONDITION_ACTIVE;
    case PathCondition::kNonOptimized:
      return pb::PATH_CONDITION_NON_OPTIMIZED;
    case PathCondition::kStandby:
      return pb::PATH_CONDITION_STANDBY;
    case PathCondition::kTransitioning:
      return pb::PATH_CONDITION_TRANSITIONING;
    case PathCondition::kUnavailable:
      return pb::PATH_CONDITION_UNAVAILABLE;
  }
  return pb::PATH_CONDITION_UNSPECIFIED;  // A condition of a newer peer.
}

pb::EventKind to_proto(EventKind kind) {
  switch (kind) {
    case EventKind::kTookOver:
      return pb::EVENT_KIND_TOOK_OVER;
    case EventKind::kAdmitted:
      return pb::EVENT_KIND_ADMITTED;
    case EventKind::kLeft:
      return pb::EVENT_KIND_LEFT;
    case EventKind::kEvicted:
      return pb::EVENT_KIND_EVICTED;
    case EventKind::kDirect:
      return pb::EVENT_KIND_DIRECT;
    case EventKind::kBlockRedirected:
      return pb::EVENT_KIND_BLOCK_REDIRECTED;
    case EventKind::kFileRedirected:
      return pb::EVENT_KIND_FILE_REDIRECTED;
    case EventKind::kPaused:
      return pb::EVENT_KIND_PAUSED;
    case EventKind::kUnavailable:
      return pb::EVENT_KIND_UNAVAILABLE;
    case EventKind::kPathDown:
      return pb::EVENT_KIND_PATH_DOWN;
    case EventKind::kPathUp:
      return pb::EVENT_KIND_PATH_UP;
    case EventKind::kRestarted:
      return pb::EVENT_KIND_RESTARTED;
    case EventKind::kRefusedSpace:
      return pb::EVENT_KIND_OUT_OF_SPACE;
  }
  return pb::EVENT_KIND_UNSPECIFIED;  // A kind of a newer peer.
}

pb::EventKind to_proto(AdminAction action) {
  switch (action) {
    case AdminAction::kRedirectOn:
      return pb::EVENT_KIND_REDIRECT_ON;
    case AdminAction::kRedirectOff:
      return pb::EVENT_KIND_REDIRECT_OFF;
    case AdminAction::kMove:
      return pb::EVENT_KIND_MOVE_REQUESTED;
    case AdminAction::kSet:
      return pb::EVENT_KIND_SETTING_CHANGED;
    case AdminAction::kNodeDrained:
      return pb::EVENT_KIND_NODE_DRAINED;
    case AdminAction::kNodeResumed:
      return pb::EVENT_KIND_NODE_RESUMED;
    case AdminAction::kNodeRemoved:
      return pb::EVENT_KIND_NODE_REMOVED;
    case AdminAction::kBalanced:
      return pb::EVENT_KIND_BALANCED;
    case AdminAction::kPreferenceChanged:
      return pb::EVENT_KIND_PREFERENCE_CHANGED;
    case AdminAction::kVolumeOnline:
      return pb::EVENT_KIND_VOLUME_ONLINE;
    case AdminAction::kVolumeOffline:
      return pb::EVENT_KIND_VOLUME_OFFLINE;
    case AdminAction::kVolumeMaintenance:
      return pb::EVENT_KIND_VOLUME_MAINTENANCE;
    case AdminAction::kVolumeRenamed:
      return pb::EVENT_KIND_VOLUME_RENAMED;
    case AdminAction::kVolumeRemoved:
      return pb::EVENT_KIND_VOLUME_REMOVED;
    case AdminAction::kRegistryMoved:
      return pb::EVENT_KIND_REGISTRY_MOVED;
    case AdminAction::kDiskAdded:
      return pb::EVENT_KIND_DISK_ADDED;
    case AdminAction::kDiskOnline:
      return pb::EVENT_KIND_DISK_ONLINE;
    case AdminAction::kDiskOffline:
      return pb::EVENT_KIND_DISK_OFFLINE;
    case AdminAction::kDiskRemoved:
      return pb::EVENT_KIND_DISK_REMOVED;
    case AdminAction::kCredentialsIssued:
      return pb::EVENT_KIND_CREDENTIALS_ISSUED;
    case AdminAction::kCredentialsRevoked:
      return pb::EVENT_KIND_CREDENTIALS_REVOKED;
    case AdminAction::kVolumeGrown:
      return pb::EVENT_KIND_VOLUME_GROWN;
    case AdminAction::kVolumeAdopted:
      return pb::EVENT_KIND_VOLUME_ADOPTED;
    case AdminAction::kBackupBegan:
      return pb::EVENT_KIND_BACKUP_BEGAN;
    case AdminAction::kBackupEnded:
      return pb::EVENT_KIND_BACKUP_ENDED;
    case AdminAction::kSnapshotCreated:
      return pb::EVENT_KIND_SNAPSHOT_CREATED;
    case AdminAction::kSnapshotRestored:
      return pb::EVENT_KIND_SNAPSHOT_RESTORED;
    case AdminAction::kSnapshotDeleted:
      return pb::EVENT_KIND_SNAPSHOT_DELETED;
  }
  return pb::EVENT_KIND_UNSPECIFIED;
}

pb::LockFamily to_proto(LockFamily family) {
  switch (family) {
    case LockFamily::kRecord:
      return pb::LOCK_FAMILY_FCNTL;
    case LockFamily::kWholeFile:
      return pb::LOCK_FAMILY_FLOCK;
  }
  return pb::LOCK_FAMILY_UNSPECIFIED;
}

pb::LockType to_proto(LockType type) {
  switch (type) {
    case LockType::kShared:
      return pb::LOCK_TYPE_SHARED;
    case LockType::kExclusive:
      return pb::LOCK_TYPE_EXCLUSIVE;
  }
  return pb::LOCK_TYPE_UNSPECIFIED;
}

pb::ExportState to_proto(ExportCondition condition) {
  switch (condition) {
    case ExportCondition::kServing:
      return pb::EXPORT_STATE_SERVING;
    case ExportCondition::kIncoming:
      return pb::EXPORT_STATE_INCOMING;
    case ExportCondition::kWaiting:
      return pb::EXPORT_STATE_WAITING;
    case ExportCondition::kHandedOver:
      return pb::EXPORT_STATE_HANDED_OVER;
    case ExportCondition::kFailed:
      return pb::EXPORT_STATE_FAILED;
  }
  return pb::EXPORT_STATE_UNSPECIFIED;
}

pb::VolumeService to_proto(VolumeService service) {
  switch (service) {
    case VolumeService::kOnline:
      return pb::VOLUME_SERVICE_ONLINE;
    case VolumeService::kOffline:
      return pb::VOLUME_SERVICE_OFFLINE;
    case VolumeService::kMaintenance:
      return pb::VOLUME_SERVICE_MAINTENANCE;
  }
  return pb::VOLUME_SERVICE_UNSPECIFIED;
}

void fill_cache(pb::ReadCache& out, const CacheUsage& cache) {
  out.set_size_bytes(cache.size_bytes);
  out.set_used_bytes(cache.used_bytes);
  out.set_hits(cache.hits);
  out.set_misses(cache.misses);
  const auto hits = static_cast<double>(cache.hits);
  if (cache.hits != 0) out.set_hit_rate(hits / (hits + static_cast<double>(cache.misses)));
}

void fill_state(pb::VolumeState& out, const Overview& overview, const VolumeEntry& volume,
                std::size_t node_index) {
  const Registry& registry = overview.registry;
  const VolumeReport state = overview.state_of(volume.id, node_index);
  out.set_volume(volume.name);
  out.set_node(registry.nodes[node_index].profile.name);
  out.set_mode(to_proto(state.mode));
  for (const std::string& reason : state.reasons) out.add_reasons(printable(reason));
  out.set_read_latency_us(state.read_latency_us);
  if (state.since) fill(*out.mutable_since(), *state.since);
  out.set_owner(registry.name_of(state.coordinator));
  out.set_epoch(raw(state.epoch));
  fill_cache(*out.mutable_cache(), state.cache);
  for (const PathReport& path : state.paths) {
    pb::PathState& entry = *out.add_paths();
    entry.set_portal(printable(path.portal));
    entry.set_up(path.up);
    entry.set_condition(to_proto(path.condition));
    entry.set_problem(printable(path.problem));
  }
}

std::string holder_of(ReservationKey key, const std::optional<Registry>& registry) {
  return registry ? registry->name_of(node_of_key(registry->cluster, key)) : "";
}

template <typename Response>
void fill_keys(Response& out, const LunKeys& keys, const std::optional<Registry>& registry) {
  for (const auto& [key, registrations] : keys.registrations) {
    pb::RegisteredKey& entry = *out.add_keys();
    entry.set_key(to_string(key));
    entry.set_node(holder_of(key, registry));
    entry.set_registrations(registrations);
  }
  if (!keys.reservation) return;
  pb::Reservation& reservation = *out.mutable_reservation();
  reservation.set_key(to_string(keys.reservation->holder));
  reservation.set_node(holder_of(keys.reservation->holder, registry));
  reservation.set_type(keys.reservation->type);
}

pb::CheckResult to_proto(CheckResult result) {
  switch (result) {
    case CheckResult::kPassed:
      return pb::CHECK_RESULT_PASSED;
    case CheckResult::kFailed:
      return pb::CHECK_RESULT_FAILED;
    case CheckResult::kSkipped:
      return pb::CHECK_RESULT_SKIPPED;
  }
  return pb::CHECK_RESULT_UNSPECIFIED;
}

pb::UnmapFencing to_proto(UnmapFencing unmap) {
  switch (unmap) {
    case UnmapFencing::kUnknown:
      break;
    case UnmapFencing::kUnsupported:
      return pb::UNMAP_FENCING_UNSUPPORTED;
    case UnmapFencing::kFenced:
      return pb::UNMAP_FENCING_FENCED;
    case UnmapFencing::kNotFenced:
      return pb::UNMAP_FENCING_NOT_FENCED;
  }
  return pb::UNMAP_FENCING_UNSPECIFIED;
}

}  // namespace

void fill(google::protobuf::Timestamp& out, WallTime time) {
  const FileTime parts = FileTime::from(time);
  out.set_seconds(parts.seconds);
  out.set_nanos(static_cast<std::int32_t>(parts.nanoseconds));
}

void fill(pb::Volume& out, const Overview& overview, const VolumeEntry& volume) {
  const VolumeSummary summary = overview.summary_of(volume.id);
  out.set_name(volume.name);
  out.set_id(volume.id.to_string());
  out.set_lun(printable(volume.lun_id));
  out.set_owner(overview.registry.name_of(summary.owner));
  out.set_size_bytes(summary.space.size_bytes);
  out.set_free_bytes(summary.space.free_bytes);
  out.set_home(overview.registry.home == volume.id);
  out.set_redirected(is_redirected(volume));
  if (const std::optional<WallTime> limit = backup_limit(volume); limit && overview.time < *limit) {
    fill(*out.mutable_backup_until(), *limit);
  }
  for (const NodeId node : preferred_owners(volume.preference, overview.time)) {
    out.add_preferred_owners(overview.registry.name_of(node));
  }
  if (volume.preference && out.preferred_owners_size() > 0)
    fill(*out.mutable_preference(), *volume.preference);
  out.set_service(to_proto(volume.availability.service));
  if (volume.availability.service == VolumeService::kMaintenance) {
    out.set_maintenance_node(overview.registry.name_of(volume.availability.node));
  }
  if (const std::optional<WallTime> until = held_until(overview, volume, summary.owner)) {
    fill(*out.mutable_held_until(), *until);
  }
}

void fill(Repeated<pb::Node>& out, const Overview& overview) {
  std::vector<std::optional<NodeId>> owners;
  for (const VolumeEntry& volume : overview.registry.volumes)
    owners.push_back(overview.summary_of(volume.id).owner);
  for (std::size_t index = 0; index < overview.reports.size(); ++index) {
    const NodeEntry& node = overview.registry.nodes[index];
    const Result<NodeReport>& report = overview.reports[index];
    pb::Node& entry = *out.Add();
    entry.set_name(node.profile.name);
    entry.set_id(raw(node.id));
    entry.set_key(to_string(reservation_key(overview.registry.cluster, node.id)));
    for (const std::string& address : node.profile.addresses) entry.add_addresses(address);
    entry.set_initiator_name(node.profile.initiator_name);
    entry.set_up(report.ok());
    entry.set_problem(printable(report.ok() ? fmt::to_string(fmt::join(report->problems, "; "))
                                            : report.error().message));
    entry.set_drained(node.drained);
    entry.set_weight(static_cast<double>(weight_of(node)) / kUnitWeight);
    entry.set_site(site_of(node));
    entry.set_volumes_owned(static_cast<std::uint32_t>(std::ranges::count(owners, node.id)));
    entry.set_flapping(overview.flapping.contains(node.id));
    for (const std::string& concern : concerns_about(overview, index))
      entry.add_concerns(printable(concern));
    entry.set_healthy(entry.concerns().empty());
  }
}

void fill(Repeated<pb::Volume>& out, const Overview& overview) {
  for (const VolumeEntry& volume : overview.registry.volumes) {
    if (!volume.creator) fill(*out.Add(), overview, volume);
  }
}

void fill(Repeated<pb::VolumeState>& out, const Overview& overview,
          const std::optional<Uuid>& only) {
  const Registry& registry = overview.registry;
  for (const VolumeEntry& volume : registry.volumes) {
    if (volume.creator || (only && *only != volume.id)) continue;
    for (std::size_t index = 0; index < registry.nodes.size(); ++index) {
      fill_state(*out.Add(), overview, volume, index);
    }
  }
}

void fill(pb::ListLunsResponse& out, const LunListing& listing,
          const std::optional<Registry>& registry) {
  for (const LunListing::Entry& found : listing.entries) {
    const LunInfo& info = found.lun.info;
    pb::Lun& entry = *out.add_luns();
    entry.set_id(printable(info.id));
    entry.set_size_bytes(info.size_bytes);
    entry.set_sector_bytes(info.sector_bytes);
    entry.set_contents(printable(found.contents));
    if (const VolumeEntry* volume = registry ? registry->volume_on(info.id) : nullptr) {
      entry.set_volume(volume->name);
    }
    if (const DiskEntry* disk = registry ? registry->disk_on(info.id) : nullptr) {
      entry.set_disk(printable(disk->name));
    }
    for (const std::string& path : found.lun.paths) entry.add_paths(printable(path));
    entry.set_vendor(printable(info.vendor));
    entry.set_product(printable(info.product));
  }
  for (const std::string& problem : listing.problems) out.add_problems(printable(problem));
}

void fill(pb::GetLunKeysResponse& out, const LunKeys& keys,
          const std::optional<Registry>& registry) {
  fill_keys(out, keys, registry);
}

void fill(pb::ClearReservationResponse& out, const LunKeys& keys,
          const std::optional<Registry>& registry) {
  fill_keys(out, keys, registry);
}

void fill(pb::ValidateLunResponse& out, const Validation& validation) {
  out.set_lun(printable(validation.lun.id));
  out.set_vendor(printable(validation.lun.vendor));
  out.set_product(printable(validation.lun.product));
  out.set_passed(validation.passed());
  for (const CheckReport& check : validation.checks) {
    pb::ValidationCheck& entry = *out.add_checks();
    entry.set_name(check.name);
    entry.set_result(to_proto(check.result));
    entry.set_detail(printable(check.detail));
  }
  out.mutable_barrier()->set_method("lun-reset");
  out.mutable_barrier()->set_weak(validation.weak_barrier);
  out.mutable_barrier()->set_detail(validation.barrier_detail);
  out.set_unmap(to_proto(validation.unmap));
  out.set_volatile_cache(validation.volatile_cache);
  out.set_size_bytes(validation.lun.size_bytes);
  out.set_sector_bytes(validation.lun.sector_bytes);
  out.set_max_transfer_bytes(validation.lun.max_transfer_bytes);
  for (const std::string& path : validation.paths) out.add_paths(printable(path));
  for (const std::string& advice : validation.advice) out.add_advice(advice);
}

void fill(pb::MapFileResponse& out, const FileMap& map) {
  out.set_size_bytes(map.size_bytes);
  out.set_lun(printable(map.lun_id));
  out.set_next_offset_bytes(map.next_block * kBlockBytes);
  for (const Extent& extent : map.extents) {
    pb::FileExtent& entry = *out.add_extents();
    entry.set_file_offset_bytes(extent.file_block * kBlockBytes);
    entry.set_lun_offset_bytes(raw(offset_of_block(extent.disk_block)));
    entry.set_length_bytes(extent.blocks * kBlockBytes);
    entry.set_reserved(extent.reserved);
  }
}

void fill(pb::ListEventsResponse& out, const History& history) {
  for (const ClusterEvent& event : history.selection.events) {
    pb::Event& entry = *out.add_events();
    fill(*entry.mutable_time(), event.time);
    entry.set_reporter(printable(event.reporter));
    entry.set_volume(printable(event.volume));
    entry.set_kind(std::visit([](auto kind) { return to_proto(kind); }, event.kind));
    entry.set_node(printable(event.node));
    entry.set_reason(printable(event.reason));
    entry.set_former_owner(printable(event.former_owner));
  }
  out.set_omitted(static_cast<std::uint32_t>(history.selection.omitted));
  for (const std::string& node : history.silent_nodes) out.add_silent_nodes(node);
}

void fill(pb::Setting& out, const SettingReport& setting) {
  out.set_key(setting.key);
  out.set_value(setting.value);
  out.set_default_value(setting.default_value);
  out.set_meaning(setting.meaning);
}

void fill(pb::ListSettingsResponse& out, const std::vector<SettingReport>& settings) {
  for (const SettingReport& setting : settings) fill(*out.add_settings(), setting);
}

void fill(pb::ListVolumeSettingsResponse& out, const VolumeSettings& settings) {
  out.set_volume(settings.volume);
  for (const SettingReport& setting : settings.settings) fill(*out.add_settings(), setting);
  out.set_unmap_fencing(to_proto(settings.unmap));
}

void fill(pb::ListFileHoldersResponse& out, const HoldersReport& report) {
  for (const Opener& opener : report.holders.openers) {
    pb::FileOpener& entry = *out.add_openers();
    entry.set_node(report.registry.name_of(opener.node));
    entry.set_may_write(opener.may_write);
    entry.set_shares_writes(opener.shares);
  }
  for (const auto& [node, lock] : report.holders.locks) {
    pb::FileLock& entry = *out.add_locks();
    entry.set_node(report.registry.name_of(node));
    entry.set_process_id(lock.process.id);
    entry.set_process_name(printable(lock.process.name));
    entry.set_family(to_proto(lock.owner.family));
    entry.set_type(to_proto(lock.type));
    entry.set_offset_bytes(lock.bytes.begin);
    entry.set_length_bytes(lock.bytes.end >= Range::kNoEnd ? 0 : lock.bytes.size());
    entry.set_qemu_meaning(meaning_to_qemu(lock));
  }
  out.set_truncated(report.holders.locks.size() >= FileHolders::kMaxLocks);
}

void fill(pb::Export& out, const ExportReport& report) {
  out.set_name(printable(report.name));
  out.set_node(report.node);
  out.set_volume(report.volume);
  out.set_path(printable(report.path));
  out.set_read_only(report.read_only);
  out.set_state(to_proto(report.health.condition));
  out.set_problem(printable(report.health.problem));
  out.set_size_bytes(report.health.size_bytes);
  out.set_clients(static_cast<std::uint32_t>(report.health.clients));
  out.set_uri(report.uri);
  out.set_vhost_socket(report.vhost_socket);
}

void fill(pb::ListExportsResponse& out, const std::vector<ExportReport>& reports) {
  for (const ExportReport& report : reports) fill(*out.add_exports(), report);
}

void fill(pb::OwnerPreference& out, const OwnerPreference& preference) {
  out.set_note(printable(preference.note));
  fill(*out.mutable_since(), preference.since);
  if (preference.expires) fill(*out.mutable_expires(), *preference.expires);
}

void fill(Repeated<pb::VolumeState>& out, const VolumeOutcome& outcome) {
  for (const std::size_t index : outcome.pending) {
    fill_state(*out.Add(), outcome.overview, outcome.volume, index);
  }
}

}  // namespace covol::rpc
