// This node as a member of a cluster: what administrators and other nodes can ask of it. Call it
// only from the cluster's loop.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cluster/disk_set.h"
#include "cluster/export_set.h"
#include "cluster/file_map.h"
#include "cluster/registrar.h"
#include "cluster/steering.h"
#include "cluster/timeline.h"
#include "cluster/volume_creator.h"
#include "cluster/volume_set.h"

namespace covol {

// A token or an administrator's credentials.
struct IssuedSecret {
  std::string text;
  WallTime expires;
};

struct CreatedVolume {
  VolumeEntry volume;
  std::string mount_path;
  Overview overview;
};

struct HoldersReport {
  FileHolders holders;
  Registry registry;  // For the nodes' names.
};

class ClusterMember final : public PeerHandler {
 public:
  // It reports `problems` for as long as it runs. `on_removal` is called when it learns that the
  // node was removed from the cluster.
  ClusterMember(const Host& host, const StateFolder& folder, const NodeState& state,
                const std::vector<ExportRecord>& exports, std::vector<std::string> problems,
                std::function<void()> on_removal);

  void start();
  // Ends, within a second or so, once it has looked for a newer registry and started its volumes.
  Task<> await_start() { return started_.wait(); }
  // Hands over what the node owns, then stops the volumes, serving their peers meanwhile, and the
  // background work.
  Task<> stop();
  // For a restart, in this order. The first hands over what the node owns too, while I/O goes on.
  // The second leaves the clients to the next process, and nothing else may follow it.
  Task<> prepare_to_freeze();
  Task<> freeze();

  // Valid until the caller next waits.
  [[nodiscard]] const Registry& registry() const { return registrar_.current(); }
  [[nodiscard]] MemberParts& parts() { return parts_; }

  // For administrators.

  Task<Result<IssuedSecret>> invite(Duration lifetime);
  // Ends when the volume is mounted on this node.
  Task<Result<CreatedVolume>> create_volume(NewVolume request);
  Task<Result<FileMap>> map(std::string path, std::uint64_t offset_bytes);
  Task<Result<HoldersReport>> holders(std::string path);
  // The newest `limit` events. An empty name stands for any.
  Task<Result<History>> history(std::string volume, std::string node, std::size_t limit);
  Task<Result<std::vector<SettingReport>>> settings();
  Task<Result<VolumeSettings>> settings_of(std::string volume);
  // See ExportSet.
  Task<Result<ExportReport>> add_export(NewExport request);
  Task<Result<std::vector<ExportReport>>> exports();
  Task<Status> remove_export(std::string name, bool force);

  // For other nodes, which must be in the registry.

  Task<Status> accept(Uuid caller, Uuid volume, Lane lane, IncomingChannel channel) override;
  Task<Result<Candidacy>> nominate(Uuid caller, Uuid volume) override;
  Task<Result<std::optional<Registry>>> exchange(Uuid caller, Registry theirs) override;
  Task<Status> commit(Uuid caller, Registry next) override;
  Task<Result<NodeReport>> report(Uuid caller, ReportScope scope) override;
  Task<Result<std::vector<ClusterEvent>>> events(Uuid caller, EventMarks theirs) override;
  Task<Result<Acceptance>> admit(Petition petition) override;

 private:
  [[nodiscard]] Result<NodeId> node_of(const Uuid& identity) const;
  void follow(const Registry& registry);
  Task<NodeReport> own_report(ReportScope scope);
  Task<Status> publish_profile();
  Task<> begin();
  Task<> clear_leftover_mounts();
  Task<> keep_registry_true();
  Task<> hand_over();
  Task<> await_hand_over();

  const Host& host_;
  Loop& loop_;
  const Authority authority_;
  const NodeId self_;
  const std::vector<std::string> problems_;
  const std::function<void()> on_removal_;
  bool begun_ = false;
  bool removed_ = false;
  VolumeSet volumes_;
  Registrar registrar_;
  VolumeCreator creator_;
  ExportSet exports_;
  Timeline timeline_;
  Event started_;
  Event leaving_;
  Event handed_over_;
  Event stopping_;
  HostMeter meter_;
  MemberParts parts_;
  DiskSet disks_;
  Gate tasks_;
};

}  // namespace covol
