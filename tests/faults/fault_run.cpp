#include "faults/fault_run.h"

#include "faults/faults.h"
#include "support/cluster/audit.h"

namespace covol::test {
namespace {

using namespace std::chrono_literals;

constexpr Duration kHarshTime = 14s;
constexpr int kGentleFaults = 4;
// The longest probation of a path is 60 s.
constexpr Duration kRecoveryLimit = 90s;

class Run {
 public:
  Run(SimCluster& cluster, Profile profile)
      : cluster_(cluster),
        gentle_(profile == Profile::kGentle),
        witness_(cluster, history_, gentle_),
        load_(cluster, history_, witness_),
        faults_(cluster, load_, witness_, gentle_) {}

  RunReport go() {
    if (gentle_) {
      strike_one_at_a_time();
    } else {
      strike_at_random();
    }
    faults_.heal();
    pass(2s);
    load_.finish();
    await("the calls to end", [&] { return load_.is_idle(); });
    recover();
    if (is_sound()) load_.start_verifying();
    await("the last calls to end", [&] { return load_.is_idle(); });
    if (is_sound()) history_.report(audit(cluster_.target(), SimCluster::kVolume).problems);
    if (history_.doomed_writers() > 0) witness_.count("unsynced write lost");
    return {history_.violation(), witness_.tally(), cluster_.target().trace_hash()};
  }

 private:
  [[nodiscard]] bool is_sound() const { return history_.violation().empty(); }

  void pass(Duration time) {
    cluster_.loop().run_until([&] { return !is_sound(); }, time);
  }

  void strike_at_random() {
    SimLoop& loop = cluster_.loop();
    const Duration longest_gap = loop.between(1s, 5s);
    pass(loop.between(0s, 1s));
    for (const TimePoint end = loop.now() + kHarshTime; loop.now() < end && is_sound();) {
      faults_.strike();
      pass(loop.between(0s, longest_gap));
    }
  }

  void strike_one_at_a_time() {
    for (int count = 0; count < kGentleFaults && is_sound(); ++count) {
      pass(cluster_.loop().between(500ms, 1s));
      faults_.strike();
      recover();
    }
  }

  void recover() {
    await("health", [&] { return faults_.are_over() && cluster_.is_healthy(); });
  }

  void await(std::string_view what, const std::function<bool()>& done) {
    const TimePoint deadline = cluster_.loop().now() + kRecoveryLimit;
    while (is_sound() && !done()) {
      if (cluster_.loop().now() > deadline) {
        history_.report(fmt::format("waited in vain for {}{}", what, describe_nodes()));
      }
      pass(100ms);
    }
    witness_.trace("done waiting for {}: {}", what, history_.violation());
  }

  std::string describe_nodes() {
    std::string text;
    for (std::size_t node = 0; node < cluster_.size(); ++node) {
      if (!cluster_.is_running(node)) continue;
      for (const std::string& reason : cluster_.volume(node).state().reasons) {
        text += fmt::format("; node {}: {}", node, reason);
      }
    }
    return text;
  }

  SimCluster& cluster_;
  bool gentle_;
  History history_;
  Witness witness_;
  Load load_;
  Faults faults_;
};

// Formatted, and with other people's data in the first free blocks.
const Blocks& fresh_volume(const SimTargetOptions& target) {
  static std::map<std::uint32_t, Blocks> images;
  Blocks& image = images[target.sector_bytes];
  if (image.empty()) {
    const ClusterShape shape{.target = {target.size_bytes, target.sector_bytes}};
    SimCluster cluster(0, shape);
    INVARIANT(cluster.format().ok());
    cluster.target().poke(DiskOffset{48 * kMiB}, Bytes(40 * kMiB, std::byte{0xee}));
    image = cluster.target().image();
  }
  return image;
}

ClusterShape shape_for(std::uint64_t seed, Profile profile) {
  ClusterShape shape = ClusterShape::random(seed);
  SimLoop dice(seed * 31);
  shape.clocks_drift = true;
  shape.lasting = true;
  shape.target.size_bytes = 128 * kMiB;
  shape.target.like_lio = dice.one_in(3);
  shape.target.login_ends_predecessor = shape.target.like_lio || dice.one_in(3);
  if (shape.target.like_lio && profile == Profile::kHarsh && dice.one_in(4)) {
    shape.target.reset_misses_ended_sessions = true;
    shape.barrier_wait = 1s;
  }
  return shape;
}

}  // namespace

RunReport run_with_faults(std::uint64_t seed, Profile profile) {
  const ClusterShape shape = shape_for(seed, profile);
  const Blocks& image = fresh_volume(shape.target);
  SimCluster cluster(seed, shape);
  cluster.target().start_from(image);
  cluster.start_all();
  return Run(cluster, profile).go();
}

}  // namespace covol::test
