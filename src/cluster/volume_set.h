// The volumes that run on this node, as the cluster's loop sees them. Call it only from that loop.
#pragma once

#include <map>
#include <memory>

#include "cluster/hosted_volume.h"
#include "cluster/registrar.h"

namespace covol {

// Destroy it only after stop(), and once the volume threads are joined.
class VolumeSet final : public HomeRecord {
 public:
  // Called on the cluster's loop, with the volume's id and the time of the event.
  using Recorder = std::function<void(const Uuid&, WallTime, const VolumeEvent&)>;

  // `on_start` is called just before a volume starts, when it can be found already.
  VolumeSet(const Host& host, NodeId self, Recorder record, std::function<void()> on_start);

  // Starts the volumes that should run here, and gives all of them their settings. One that should
  // not, or should under another name, is stopped once it is idle. One that was removed is stopped
  // at once, as its LUN may be put to another use.
  void follow(const Registry& registry);
  // Before follow(): starts the volumes that an earlier process has left, as they ran there.
  void inherit(const Registry& registry);
  // See HostedVolume.
  Task<> prepare_to_freeze();
  Task<> freeze();
  // From now on, this node offers to own nothing.
  void withdraw() { withdrawn_ = true; }
  // Stops all volumes side by side. Their peers are served meanwhile.
  Task<> stop();

  // The object lives as long as the set, also when the volume has stopped.
  [[nodiscard]] Result<HostedVolume*> find(const Uuid& volume) const;

  // Drops the channel if the volume does not run here.
  Status accept(const Uuid& volume, NodeId from, Lane lane, IncomingChannel channel);
  Task<Result<Candidacy>> candidacy(Uuid volume, Duration limit);
  // Waits briefly at most.
  Task<NodeReport> report(ReportScope scope);
  Task<Status> wait_until_usable(Uuid volume, Duration limit);
  // See Volume::move_to().
  Task<Status> move(Uuid volume, NodeId successor, std::optional<Epoch> expected);

  // Runs `call` on the volume's loop. kUnreachable: the volume is not serving, or `limit` has
  // passed; in that case `call` may still be running.
  template <typename R>
  Task<R> use(Uuid volume, std::function<Task<R>(Client&)> call, Duration limit) {
    const Result<HostedVolume*> hosted = find(volume);
    if (!hosted.ok()) co_return hosted.error();
    const Future<R> result = (*hosted)->inbox().call(loop_, (*hosted)->use(std::move(call)));
    const Error late{Errc::kUnreachable, "the volume did not answer in time"};
    co_return co_await result_within(result, limit, late);
  }

  Task<Result<StoredRecord>> read(Uuid volume, Duration limit) override;
  Task<Status> write(Uuid volume, std::uint64_t expected_version, Bytes value,
                     Duration limit) override;

 private:
  // How the registry wants a volume to run here.
  struct Wish {
    VolumeConfig config;
    bool served = true;
    std::optional<OwnerPreference> preference;
  };
  struct Running {
    std::unique_ptr<HostedVolume> hosted;
    std::string name;
    bool served = true;
    bool retiring = false;
  };

  void learn(const Registry& registry);
  void start(const Wish& wish);
  Task<> on_each(const std::function<Task<Status>(HostedVolume&)>& make_task);
  [[nodiscard]] bool is_as_wished(const Uuid& volume) const;
  Task<> retire(Uuid volume);
  [[nodiscard]] std::uint16_t rank_for(const Uuid& volume) const;
  Task<std::vector<Candidacy>> canvass(Uuid volume, std::optional<NodeId> only, Duration limit);

  const Host& host_;
  Loop& loop_;
  const NodeId self_;
  const Recorder record_;
  const std::function<void()> on_start_;
  NodeNames nodes_;
  NodeEntry own_entry_;
  std::map<Uuid, Wish> wishes_;
  std::map<Uuid, Sacrifice> allowed_;  // For each volume of the registry.
  std::map<Uuid, Running> volumes_;
  std::vector<std::unique_ptr<HostedVolume>> retired_;  // Tasks for them may still be on their way.
  bool withdrawn_ = false;
  Event stopping_;
  Gate retiring_;
};

}  // namespace covol
