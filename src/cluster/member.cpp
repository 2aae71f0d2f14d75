#include "cluster/member.h"

#include "base/log.h"
#include "base/units.h"
#include "cluster/backups.h"
#include "cluster/balancer.h"
#include "cluster/credentials.h"
#include "cluster/file_holders.h"
#include "cluster/node_changes.h"
#include "cluster/volume_parcels.h"
#include "security/secrets.h"

namespace covol {
namespace {

using namespace std::chrono_literals;

constexpr Duration kLongestInvitation = std::chrono::days(30);
constexpr Duration kFirstMountLimit = 60s;
constexpr Duration kFileLimit = 15s;
constexpr Duration kHandOverLimit = 8s;
constexpr Duration kNominateLimit = 1s;
constexpr Duration kUpkeepInterval = 2s;

}  // namespace

ClusterMember::ClusterMember(const Host& host, const StateFolder& folder, const NodeState& state,
                             const std::vector<ExportRecord>& exports,
                             std::vector<std::string> problems, std::function<void()> on_removal)
    : host_(host),
      loop_(host.cluster_thread.loop()),
      authority_(state.membership.authority),
      self_(state.registry.node_with_identity(state.membership.identity)->id),
      problems_(std::move(problems)),
      on_removal_(std::move(on_removal)),
      volumes_(
          host, self_,
          [this](const Uuid& volume, WallTime time, const VolumeEvent& event) {
            timeline_.record(volume, time, event);
          },
          [this] { exports_.restore(); }),
      registrar_(loop_, self_, state.registry, folder, host.network, volumes_,
                 [this](const Registry& registry) { follow(registry); }),
      creator_(host, self_, registrar_),
      exports_(host, folder, registrar_.current(), volumes_, exports),
      timeline_(loop_, self_, registrar_.current(), folder, host.network),
      started_(loop_),
      leaving_(loop_),
      handed_over_(loop_),
      stopping_(loop_),
      meter_(loop_),
      parts_{host,
             loop_,
             self_,
             authority_,
             registrar_,
             volumes_,
             exports_,
             disks_,
             timeline_,
             stopping_,
             [this](ReportScope scope) { return own_report(scope); }},
      disks_(parts_),
      tasks_(loop_) {}

void ClusterMember::start() {
  log::info("this is node {} of cluster {}, with key {}", host_.profile.name, registry().name,
            to_string(reservation_key(registry().cluster, self_)));
  for (const std::string& problem : problems_) log::warning("{}", problem);
  follow(registry());
  timeline_.start();
  // Their clients are waiting, and the node has not been away for long.
  volumes_.inherit(registry());
  tasks_.spawn(begin());
}

// While the node was away, a volume may have gone out of service, or the node been removed.
Task<> ClusterMember::begin() {
  co_await registrar_.exchange_with_all();
  co_await clear_leftover_mounts();
  started_.set();
  if (leaving_.is_set() || removed_) co_return;
  begun_ = true;
  disks_.start();
  follow(registry());
  registrar_.start();
  tasks_.spawn(run_balancer(parts_, leaving_));
  tasks_.spawn(watch_backup_limits(parts_));
  co_await keep_registry_true();
}

Task<> ClusterMember::clear_leftover_mounts() {
  if (host_.mounter == nullptr) co_return;
  std::vector<std::string> served;
  for (const VolumeEntry& volume : registry().volumes) {
    if (!removed_ && volume.is_served_on(self_)) served.push_back(volume.name);
  }
  // These may have had another name. Asking a mount of its own could keep the process from ending.
  if (host_.estate != nullptr) {
    for (const auto& [id, name] : journalled_volumes(*host_.estate)) served.push_back(name);
  }
  const std::unique_ptr<Worker> worker = loop_.make_worker();
  std::function<void()> job = [&] { host_.mounter->clear_leftovers(served); };
  co_await worker->run(std::move(job));
}

Task<> ClusterMember::hand_over() {
  if (!removed_) co_await hand_over_own_volumes(parts_);
  handed_over_.set();
}

Task<> ClusterMember::await_hand_over() {
  tasks_.spawn(hand_over());
  co_await handed_over_.wait_for(kHandOverLimit);
}

Task<> ClusterMember::prepare_to_freeze() {
  leaving_.set();
  volumes_.withdraw();
  co_await await_hand_over();
  co_await volumes_.prepare_to_freeze();
}

Task<> ClusterMember::freeze() {
  stopping_.set();
  co_await disks_.freeze();
  co_await volumes_.freeze();
}

Task<> ClusterMember::stop() {
  leaving_.set();
  volumes_.withdraw();
  if (begun_) co_await disks_.stop();
  co_await await_hand_over();
  stopping_.set();
  tasks_.spawn(registrar_.stop());
  co_await volumes_.stop();
  co_await exports_.drain();
  co_await timeline_.stop();
  co_await tasks_.drain();
}

void ClusterMember::follow(const Registry& registry) {
  if (registry.node(self_) == nullptr) {
    removed_ = true;
    on_removal_();
    return;
  }
  enforce_refusals(host_, registry);
  host_.network.set_nodes(registry.nodes);
  if (!begun_) return;
  volumes_.follow(registry);
  exports_.restore();
  disks_.follow();
}

Task<Status> ClusterMember::publish_profile() {
  const NodeEntry* entry = registry().node(self_);
  if (entry != nullptr && entry->profile == host_.profile) co_return Status{};
  Registrar::Edit edit = [this](Registry& next) { return update_node(next, self_, host_.profile); };
  Status changed = co_await registrar_.change(std::move(edit));
  if (changed.ok()) log::info("the registry now has this node's new addresses and initiator name");
  co_return changed;
}

// Makes the changes that only this node can know to be due.
Task<> ClusterMember::keep_registry_true() {
  std::string last_problem;
  while (!stopping_.is_set()) {
    const Status published = co_await publish_profile();
    const Status settled = co_await creator_.settle_claims();
    const Status& outcome = published.ok() ? settled : published;
    if (!outcome.ok() && !stopping_.is_set() && outcome.error().message != last_problem) {
      last_problem = outcome.error().message;
      log::warning("the registry is out of date about this node: {}", last_problem);
    }
    co_await stopping_.wait_for(kUpkeepInterval);
  }
}

Task<Result<IssuedSecret>> ClusterMember::invite(Duration lifetime) {
  if (Status valid = check_lifetime(lifetime, kLongestInvitation); !valid.ok()) {
    co_return valid.error();
  }
  const Token token{host_.profile.addresses, fingerprint_of(authority_.certificate),
                    random_secret()};
  const Invitation invitation{digest(token.secret), loop_.wall_time() + lifetime, std::nullopt};
  Registrar::Edit edit = [&](Registry& next) {
    return add_invitation(next, invitation, loop_.wall_time());
  };
  const Status added = co_await registrar_.change(std::move(edit));
  if (!added.ok()) co_return added.error();
  log::info("made an invitation that expires in {}", format_duration(lifetime));
  co_return IssuedSecret{format_token(token), invitation.expires};
}

Task<Result<Acceptance>> ClusterMember::admit(Petition petition) {
  const Bytes secret_digest = digest(petition.invitation_secret);
  const Uuid identity = identity_of(petition.node_secret);
  Registrar::Edit edit = [&](Registry& next) {
    return admit_node(next, secret_digest, identity, petition.profile, loop_.wall_time());
  };
  // The inviter's own copy has the invitation, so a stranger need not cost the arbiter anything.
  Registry trial = registry();
  Status admitted = edit(trial);
  if (!admitted.is(Errc::kAccessDenied)) admitted = co_await registrar_.change(std::move(edit));
  if (!admitted.ok()) {
    log::warning("refused to admit a node: {}", admitted.error().message);
    co_return admitted.error();
  }
  log::info("admitted node {}", petition.profile.name);
  co_return Acceptance{registry(), authority_};
}

Task<Result<CreatedVolume>> ClusterMember::create_volume(NewVolume request) {
  const Result<VolumeEntry> created = co_await creator_.create(request);
  if (!created.ok()) co_return created.error();
  if (request.adopts) {
    timeline_.record(request_about(*created, AdminAction::kVolumeAdopted, loop_.wall_time()));
  }
  const Status usable = co_await volumes_.wait_until_usable(created->id, kFirstMountLimit);
  if (!usable.ok()) {
    co_return usable.error().within(
        fmt::format("volume {} was {}, but this node is still trying to mount it", created->name,
                    request.adopts ? "adopted" : "created"));
  }
  Result<Overview> found = co_await survey(parts_, ReportScope::kStates);
  if (!found.ok()) co_return found.error();
  CreatedVolume result{*created, {}, std::move(*found)};
  if (host_.mounter != nullptr) result.mount_path = host_.mounter->path_of(created->name);
  co_return result;
}

Task<NodeReport> ClusterMember::own_report(ReportScope scope) {
  const std::uint64_t version = registry().version;
  NodeReport report = co_await volumes_.report(scope);
  report.problems = problems_;
  report.load = co_await meter_.measure(scope);
  report.disks = co_await disks_.report();
  report.registry_version = version;
  co_return report;
}

Task<Result<FileMap>> ClusterMember::map(std::string path, std::uint64_t offset_bytes) {
  const Result<VolumePath> parsed = parse_volume_path(path);
  if (!parsed.ok()) co_return parsed.error();
  const Result<VolumeEntry> volume = registry().volume_named(parsed->volume);
  if (!volume.ok()) co_return volume.error();
  const std::uint64_t first_block = std::min(offset_bytes, kMaxFileBytes) / kBlockBytes;
  std::function<Task<Result<FileMap>>(Client&)> call =
      [file = *parsed, first_block](Client& client) { return map_file(client, file, first_block); };
  Result<FileMap> mapped = co_await volumes_.use(volume->id, std::move(call), kFileLimit);
  if (mapped.ok()) mapped->lun_id = volume->lun_id;
  co_return mapped;
}

Task<Result<HoldersReport>> ClusterMember::holders(std::string path) {
  const Result<VolumePath> parsed = parse_volume_path(path);
  if (!parsed.ok()) co_return parsed.error();
  const Result<VolumeEntry> volume = registry().volume_named(parsed->volume);
  if (!volume.ok()) co_return volume.error();
  std::function<Task<Result<FileHolders>>(Client&)> call = [file = *parsed](Client& client) {
    return find_holders(client, file);
  };
  Result<FileHolders> found = co_await volumes_.use(volume->id, std::move(call), kFileLimit);
  if (!found.ok()) co_return found.error();
  co_return HoldersReport{std::move(*found), registry()};
}

Task<Result<History>> ClusterMember::history(std::string volume, std::string node,
                                             std::size_t limit) {
  EventFilter filter{.limit = limit};
  if (!volume.empty()) {
    const Result<VolumeEntry> entry = registry().volume_named(volume);
    if (!entry.ok()) co_return entry.error();
    filter.volume = entry->id;
  }
  if (!node.empty()) {
    const Result<NodeEntry> entry = registry().node_named(node);
    if (!entry.ok()) co_return entry.error();
    filter.node = entry->profile.name;
  }
  co_return co_await timeline_.history(std::move(filter));
}

Task<Result<std::vector<SettingReport>>> ClusterMember::settings() {
  co_return cluster_settings(registry());
}

Task<Result<VolumeSettings>> ClusterMember::settings_of(std::string volume) {
  const Result<VolumeEntry> entry = registry().volume_named(volume);
  if (!entry.ok()) co_return entry.error();
  co_return volume_settings(*entry);
}

Task<Result<ExportReport>> ClusterMember::add_export(NewExport request) {
  return exports_.add(std::move(request));
}

Task<Result<std::vector<ExportReport>>> ClusterMember::exports() {
  std::vector<ExportReport> reports = co_await exports_.list();
  co_return reports;
}

Task<Status> ClusterMember::remove_export(std::string name, bool force) {
  return exports_.remove(std::move(name), force);
}

Result<NodeId> ClusterMember::node_of(const Uuid& identity) const {
  if (const NodeEntry* node = registry().node_with_identity(identity)) return node->id;
  return Error{Errc::kAccessDenied,
               fmt::format("node {} does not know the caller as a member of cluster {}",
                           host_.profile.name, registry().name)};
}

Task<Status> ClusterMember::accept(Uuid caller, Uuid volume, Lane lane, IncomingChannel channel) {
  const Result<NodeId> from = node_of(caller);
  if (!from.ok()) co_return from.error();
  co_return volumes_.accept(volume, *from, lane, std::move(channel));
}

Task<Result<Candidacy>> ClusterMember::nominate(Uuid caller, Uuid volume) {
  if (const Result<NodeId> from = node_of(caller); !from.ok()) co_return from.error();
  co_return co_await volumes_.candidacy(volume, kNominateLimit);
}

Task<Result<std::optional<Registry>>> ClusterMember::exchange(Uuid caller, Registry theirs) {
  // The caller may have joined while this node was away, and be the only one left to tell it.
  // It may also have removed itself. One that is known to be removed is only told so.
  const std::uint64_t their_version = theirs.version;
  const bool known = node_of(caller).ok() || theirs.node_with_identity(caller) != nullptr;
  if (known && !registry().has_removed(caller)) co_await registrar_.adopt(std::move(theirs));
  if (const Result<NodeId> from = node_of(caller); !from.ok() && !registry().has_removed(caller)) {
    co_return from.error();
  }
  std::optional<Registry> newer;
  if (registry().version > their_version) newer = registry();
  co_return newer;
}

Task<Status> ClusterMember::commit(Uuid caller, Registry next) {
  if (const Result<NodeId> from = node_of(caller); !from.ok()) co_return from.error();
  co_return co_await registrar_.commit_as_keeper(std::move(next));
}

Task<Result<NodeReport>> ClusterMember::report(Uuid caller, ReportScope scope) {
  if (const Result<NodeId> from = node_of(caller); !from.ok()) co_return from.error();
  NodeReport own = co_await own_report(scope);
  co_return own;
}

Task<Result<std::vector<ClusterEvent>>> ClusterMember::events(Uuid caller, EventMarks theirs) {
  const Result<NodeId> from = node_of(caller);
  if (!from.ok()) co_return from.error();
  co_return timeline_.answer(*from, theirs);
}

}  // namespace covol
