// A whole cluster with one volume, in one thread, from a seed. Everything but the target, the
// network and the clock is the product's own code.
#pragma once

#include "support/cluster/lasting_client.h"
#include "support/cluster/sim_log.h"
#include "support/cluster/sim_network.h"
#include "support/target/sim_target.h"
#include "tools/format_lun.h"

namespace covol::test {

struct ClusterShape {
  std::size_t nodes = 3;
  std::size_t paths = 1;
  SimTargetOptions target = {.size_bytes = 256 * kMiB};
  bool clocks_drift = false;  // Apart by up to 10%.
  Duration barrier_wait{};
  std::uint64_t cache_bytes = 0;
  bool lasting = false;  // Each node keeps a journal, and its client is a LastingClient.

  // Sector size, caches, transfer limit, UNMAP and paths as the seed has it.
  static ClusterShape random(std::uint64_t seed);
};

enum class Parting : std::uint8_t { kRestart, kKill };

class SimCluster {
 public:
  static inline const Uuid kCluster = Uuid::from_words(1, 1);
  static inline const Uuid kVolume = Uuid::from_words(2, 2);

  // With a blank LUN, and no node running.
  explicit SimCluster(std::uint64_t seed, ClusterShape shape = {});
  ~SimCluster();

  static FormatRequest format_request();
  Status format(FormatRequest request = format_request());
  // Formats, leaves other people's data in the first free blocks, and starts every node.
  void boot();

  // For the nodes that are started from now on, as after an adoption.
  void set_identity(const Uuid& cluster, const Uuid& volume) {
    cluster_ = cluster;
    volume_ = volume;
  }
  void start(std::size_t node);
  // Starts the nodes that are down, in a random order, and waits until all is well.
  void start_all();
  // These return at once. A node that is killed is cut off before it can do anything more.
  void stop(std::size_t node);
  void kill(std::size_t node);
  // Kills the host too: it is silent on the network until the node is started again.
  void crash(std::size_t node);
  void kill_all();
  // In a lasting cluster: another process takes the node's place after `downtime`, during which the
  // node counts as running. A kill takes effect at once, even from within the process's own code.
  // False, with nothing done, if it is being replaced already or has an administrator's command.
  bool replace(std::size_t node, Parting parting, Duration downtime);
  // Called when such a process has started.
  void on_each_heir(std::function<void(std::size_t)> hook) { heir_hook_ = std::move(hook); }
  // It lasts across replace().
  void set_redirection(std::size_t node, std::string reason);
  // As SIGSTOP and SIGCONT. What the process has sent goes on. Killing or stopping it thaws it.
  void set_frozen(std::size_t node, bool frozen);
  // Runs until the nodes that were stopped or killed have ended.
  void await_exits();
  // Runs until every running node does direct I/O and reaches a coordinator that serves.
  [[nodiscard]] bool await_health();
  [[nodiscard]] bool is_healthy() const;

  [[nodiscard]] const ClusterShape& shape() const { return shape_; }
  [[nodiscard]] std::size_t size() const { return nodes_.size(); }
  [[nodiscard]] bool is_running(std::size_t node) const { return nodes_[node] != nullptr; }
  // It was stopped, and is still on the network.
  [[nodiscard]] bool is_stopping(std::size_t node) const { return stopping_.contains(node); }
  // These stay valid until the cluster is destroyed, even if the process is not running any more.
  Volume& volume(std::size_t node);
  Client& client(std::size_t node);
  SimLog& log(std::size_t node);
  SimInitiator& initiator(std::size_t node);
  Loop& process_loop(std::size_t node);
  // The running node that has the role.
  [[nodiscard]] std::optional<std::size_t> coordinator() const;

  // What the nodes have reported, in order.
  [[nodiscard]] const std::vector<VolumeEvent>& events() const { return events_; }
  void on_each_event(std::function<void(const VolumeEvent&)> hook) {
    event_hook_ = std::move(hook);
  }

  SimLoop& loop() { return loop_; }
  SimTarget& target() { return target_; }
  SimNetwork& network() { return network_; }
  template <typename T>
  T run(Task<T> task) {
    return loop_.run(std::move(task));
  }

 private:
  struct Process {
    bool killed = false;
    bool replaced = false;
    bool stopped = false;
    std::string redirection;
    std::shared_ptr<ProcessLoop> loop;  // These two are its successors' too.
    std::shared_ptr<LastingClient> client;
    std::unique_ptr<SimLog> log;
    std::unique_ptr<SimInitiator> initiator;
    std::unique_ptr<SimNetwork::Port> port;
    std::unique_ptr<Volume> volume;
  };
  Process& launch(std::size_t node, const Process* predecessor);
  static void cut_off(Process& process);
  static Task<> run_down(Process& process, Duration patience);
  Task<> end(std::size_t node, Duration patience);
  Task<> succeed(std::size_t node, Process& process, Duration downtime);

  ClusterShape shape_;
  Uuid cluster_ = kCluster;
  Uuid volume_ = kVolume;
  SimLoop loop_;
  SimTarget target_;
  SimNetwork network_;
  std::vector<VolumeEvent> events_;
  std::function<void(const VolumeEvent&)> event_hook_;
  std::function<void(std::size_t)> heir_hook_;
  std::set<std::size_t> stopping_;
  std::deque<Process> processes_;
  std::vector<Process*> nodes_;
  Gate exits_;
};

inline NodeId node_id(std::size_t node) { return static_cast<NodeId>(node); }

}  // namespace covol::test
