// One volume on this node, with its paths, peers, mount and exports. It lives on one of the volume
// threads.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "cluster/host.h"
#include "cluster/meters.h"
#include "cluster/reports.h"
#include "cluster/volume_exports.h"
#include "volume/volume.h"

namespace covol {

// What may be cut off to stop a volume.
enum class Sacrifice : std::uint8_t { kNothing, kOpenFiles, kExportsToo };

// Make its tasks anywhere, and run them through inbox(), start() first. They may still be run after
// stop(), until the thread is joined.
class HostedVolume final : private Peers {
 public:
  // Makes a task for the cluster's loop, which asks that node or else all of them.
  using Canvasser = std::function<Task<std::vector<Candidacy>>(std::optional<NodeId>, Duration)>;

  // Unless it is `served`, it is neither mounted nor exported, and only stores the registry.
  HostedVolume(const Host& host, LoopThread& thread, VolumeConfig config, bool served,
               Canvasser canvasser);

  [[nodiscard]] Inbox& inbox() const { return thread_.inbox(); }
  [[nodiscard]] Loop& loop() const { return thread_.loop(); }
  [[nodiscard]] bool is_served() const { return served_; }

  Task<> start(NodeNames names);
  // Detaches the mount, closes the exports, stops the volume, then stops the mount.
  Task<Status> stop(Duration patience);
  // Like stop(), but kRefused while that would cut off more than `allowed`.
  Task<Status> stop_if_idle(Duration patience, Sacrifice allowed);

  // For a restart, in this order. After the second, its clients wait for the next process, and
  // nothing else may be asked of it.
  Task<Status> prepare_to_freeze();
  Task<Status> freeze();

  // Applies those of the settings that can change while the volume runs.
  Task<> configure(VolumeConfig config, NodeNames names);
  Task<Status> move_to(NodeId successor, std::optional<Epoch> expected);

  // See VolumeExports.
  Task<Result<InodeId>> open_export(VolumePath path, ExportOrder order);
  Task<> publish_export(std::string name);
  Task<> restore_export(ExportOrder order);
  Task<Status> close_export(std::string name, bool force);
  Task<ExportHealths> export_healths();

  Task<> accept(NodeId from, Lane lane, IncomingChannel channel);
  Task<Candidacy> candidacy();
  // Waits briefly at most.
  Task<VolumeReport> report(ReportScope scope);
  // Whether the volume is mounted, or in service if there is no mounter, within `limit`.
  Task<Status> wait_until_usable(Duration limit);

  // Runs `call` on the volume's client, for as long as that takes. kUnreachable: the volume is not
  // serving, and `call` was not run.
  template <typename R>
  Task<R> use(std::function<Task<R>(Client&)> call) {
    const Status serving = check_serving();
    if (!serving.ok()) co_return serving.error();
    const Future<R> result(thread_.loop());
    calls_.spawn(deliver(call(volume_->client()), result));
    co_return co_await result.get();
  }

 private:
  std::unique_ptr<Channel> dial(NodeId node, Lane lane) override;
  Task<std::vector<Candidacy>> canvass(Duration limit) override;
  Task<std::optional<Candidacy>> ask(NodeId node, Duration limit) override;

  [[nodiscard]] VolumeReport state() const;
  [[nodiscard]] Status check_serving() const;
  Task<> take_up_inheritance();
  Task<> mount_when_ready();
  Task<> resize_cache();

  const Host& host_;
  LoopThread& thread_;
  const VolumeConfig config_;
  const bool served_;
  const Canvasser canvasser_;
  std::unique_ptr<PathSource> paths_;
  std::unique_ptr<LastingLog> journal_;
  std::unique_ptr<Volume> volume_;
  std::unique_ptr<VolumeMeter> meter_;
  std::unique_ptr<Mount> mount_;
  std::string mount_problem_;
  VolumeExports exports_;
  std::uint64_t cache_bytes_ = 0;  // What resize_cache() is to reach.
  Event usable_;
  Event stopping_;
  Event stopped_;
  Gate mounting_;
  Gate resizing_;
  Gate calls_;
};

}  // namespace covol
