#include "daemon/daemon.h"

#include <sys/resource.h>

#include <algorithm>
#include <cstdlib>
#include <future>
#include <thread>

#include "base/log.h"
#include "cluster/cluster.h"
#include "cluster/volume_parcels.h"
#include "daemon/adapters.h"
#include "daemon/crash_count.h"
#include "daemon/metrics_server.h"
#include "daemon/succession.h"
#include "daemon/supervisor.h"
#include "platform/memory.h"
#include "platform/version.h"
#include "rpc/admin_socket.h"
#include "rpc/grpc_network.h"

namespace covol {
namespace {

using namespace std::chrono_literals;

constexpr unsigned kMaxVolumeThreads = 8;
constexpr Duration kStartLimit = 2min;
// More than it takes to hand the volumes over, and then their own patience.
constexpr Duration kStopVolumesLimit = 45s;
constexpr Duration kStopServersLimit = 5s;
constexpr Duration kPreparingLimit = 20s;
constexpr Duration kFreezingLimit = 2s;

// The usual soft limit of 1024 is less than the NBD server's own limits allow.
void raise_descriptor_limit() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  if (::setrlimit(RLIMIT_NOFILE, &limit) != 0) log::warning("cannot raise the limit on open files");
}

// A node is of more use without one of these than not at all.
void take_precautions(const Config& config, const std::optional<Registry>& registry) {
  const auto warn_unless = [](const Status& done) {
    if (!done.ok()) log::warning("{}", done.error().message);
  };
  std::vector<std::string> volume_names;
  if (registry) {
    for (const VolumeEntry& volume : registry->volumes) volume_names.push_back(volume.name);
  }
  if (config.service.seal_mount_root)
    warn_unless(seal_mount_root(config.node.mount_root, volume_names));
  if (config.service.lock_memory) warn_unless(lock_memory());
}

// None unless the node is a member.
std::optional<Registry> stored_registry(const StateFolder& folder, const std::string& node_name) {
  const Result<std::optional<NodeState>> state = folder.load(node_name);
  if (!state.ok() || !state->has_value()) return std::nullopt;
  return (*state)->registry;
}

class Daemon {
 public:
  Daemon(const Config& config, StateFolder folder, std::unique_ptr<rpc::AdminSocket> socket,
         std::unique_ptr<Mounter> mounter, std::unique_ptr<Exporter> exporter,
         std::unique_ptr<MetricsServer> metrics, Estate* estate)
      : volume_threads_(std::clamp(std::thread::hardware_concurrency(), 1U, kMaxVolumeThreads)),
        network_(rpc::GrpcNetwork::make(cluster_thread_)),
        luns_(make_iscsi_finder(config.iscsi)),
        mounter_(std::move(mounter)),
        exporter_(std::move(exporter)),
        cluster_(make_host(config, estate), std::move(folder)),
        socket_(std::move(socket)),
        metrics_(std::move(metrics)) {
    network_->administer(cluster_);
    for (LoopThread& thread : volume_threads_) {
      thread.loop().set_poll_limit(config.node.poll_limit);
    }
  }

  Cluster& cluster() { return cluster_; }

  // The socket comes last, so that no administrator finds a member without its cluster.
  Status start(const Config::Admin& admin) {
    const std::optional<Status> started = cluster_.inbox().block_on(cluster_.start(), kStartLimit);
    if (!started) return Error{Errc::kTimedOut, "starting takes too long; check node.state_dir"};
    if (!started->ok()) return *started;
    if (metrics_) metrics_->serve(cluster_);
    return socket_->serve(cluster_, admin.group_id);
  }

  void stop() {
    // It takes its time, which the volumes need not wait for.
    metrics_closed_ = std::async(std::launch::async, [this] { metrics_.reset(); });
    if (!cluster_.inbox().block_on(cluster_.stop(), kStopVolumesLimit)) {
      log::error("the volumes did not stop in time; exiting as if killed");
      std::_Exit(EXIT_FAILURE);
    }
    std::future<void> stopped = std::async(std::launch::async, [this] { stop_servers(); });
    if (stopped.wait_for(kStopServersLimit) == std::future_status::timeout) {
      log::warning("exiting without waiting for the commands under way");
      std::_Exit(EXIT_SUCCESS);
    }
  }

  // Whatever is cut short here is as after a crash, which the next process copes with too.
  [[noreturn]] void leave_to_successor() {
    cluster_.inbox().block_on(cluster_.prepare_to_freeze(), kPreparingLimit);
    cluster_.inbox().block_on(cluster_.freeze(), kFreezingLimit);
    log::info("left to the next covold");
    std::_Exit(kExitForRestart);
  }

 private:
  Host make_host(const Config& config, Estate* estate) {
    Host host{.profile = {config.node.name, config.cluster.addresses, config.iscsi.initiator_name,
                          config.cluster.tiers},
              .cluster_thread = cluster_thread_,
              .network = *network_,
              .luns = *luns_,
              .mounter = mounter_.get(),
              .exporter = exporter_.get(),
              .estate = estate};
    for (LoopThread& thread : volume_threads_) host.volume_threads.push_back(&thread);
    return host;
  }

  // Each step ends the callers of the next.
  void stop_servers() {
    socket_.reset();
    metrics_closed_.wait();
    network_->stop_serving();
    cluster_thread_.join();
    exporter_.reset();
    for (LoopThread& thread : volume_threads_) thread.join();
    network_.reset();
  }

  LoopThread cluster_thread_;
  std::vector<LoopThread> volume_threads_;
  std::unique_ptr<rpc::GrpcNetwork> network_;
  std::unique_ptr<LunFinder> luns_;
  std::unique_ptr<Mounter> mounter_;
  std::unique_ptr<Exporter> exporter_;
  Cluster cluster_;
  std::unique_ptr<rpc::AdminSocket> socket_;
  std::unique_ptr<MetricsServer> metrics_;
  std::future<void> metrics_closed_;
};

// What lasts from one attempt to start to the next.
struct Inheritance {
  std::unique_ptr<Estate> estate;
  bool is_systemds = false;
  std::string problem;  // Why the file's configuration is not used, as a sentence.
};

Status serve(const DaemonOptions& options, const std::string& config_text, Inheritance& inherited) {
  const Result<Config> parsed = parse_config(options.config_path, config_text);
  if (!parsed.ok()) return parsed.error();
  const Config& config = *parsed;
  log::set_level(config.node.log_level);
  Supervisor supervisor(config, options, inherited.problem);
  Result<StateFolder> folder = StateFolder::open(config.node.state_dir);
  if (!folder.ok()) return folder.error();
  Result<std::unique_ptr<rpc::AdminSocket>> socket = rpc::AdminSocket::reserve(config.admin.socket);
  if (!socket.ok()) return socket.error();
  if (!inherited.is_systemds) {
    inherited.estate = open_own_estate(config);
    if (inherited.estate) count_crashes(*inherited.estate);
  }
  Estate* const estate = inherited.estate.get();
  Result<std::unique_ptr<Mounter>> mounter = make_mounter(config.node.mount_root, estate);
  if (!mounter.ok()) return mounter.error();
  if (options.as_service) {
    const std::optional<Registry> registry = stored_registry(*folder, config.node.name);
    take_precautions(config, registry);
    // A member has had its address before, so the network is more likely late than the file wrong.
    const bool has_clients = estate != nullptr && !journalled_volumes(*estate).empty();
    if (registry && !has_clients && !supervisor.await_addresses()) return {};
  }
  Result<std::unique_ptr<Exporter>> exporter = make_exporter(config, estate);
  if (!exporter.ok()) return exporter.error();
  Result<std::unique_ptr<MetricsServer>> metrics = MetricsServer::listen(config.metrics.listen);
  if (!metrics.ok()) return metrics.error();

  Daemon daemon(config, std::move(*folder), std::move(*socket), std::move(*mounter),
                std::move(*exporter), std::move(*metrics), estate);
  Status started = daemon.start(config.admin);
  if (started.ok()) {
    log::info("covold {} is serving {}", program_version(), config.admin.socket);
    if (inherited.is_systemds) keep_config_text(*estate, config_text);
    const auto can_restart = [&]() -> Status {
      if (inherited.is_systemds) return {};  // It would kill a daemon that stayed.
      if (estate == nullptr) return Error{Errc::kUnsupported, "nothing can hold its clients"};
      const Status held = estate->health();
      return held.ok() ? check_successor(options.config_path) : held;
    };
    if (supervisor.watch(daemon.cluster(), can_restart) == Ending::kRestart)
      daemon.leave_to_successor();
  }
  daemon.stop();
  if (started.ok()) log::info("stopped");
  return started;
}

}  // namespace

Status run_daemon(const DaemonOptions& options) {
  raise_descriptor_limit();
  reuse_large_buffers();
  Inheritance inherited;
  if (options.as_service) inherited.estate = open_service_estate();
  inherited.is_systemds = inherited.estate != nullptr;
  std::optional<std::string> last;
  if (inherited.is_systemds) {
    count_crashes(*inherited.estate);
    last = last_config_text(*inherited.estate);
  }
  const Result<std::string> text = read_config_text(options.config_path);
  Status outcome = text.ok() ? serve(options, *text, inherited) : text.error();
  if (!outcome.ok() && last && !(text.ok() && *text == *last)) {
    inherited.problem = "keeping the last configuration: " + outcome.error().message;
    log::error("{}", inherited.problem);
    outcome = serve(options, *last, inherited);
  }
  // No successor comes, so nobody may be kept waiting for one.
  if (inherited.estate) inherited.estate->drop_all("");
  return outcome;
}

}  // namespace covol
