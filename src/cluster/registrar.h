// Keeps this node's copy of the registry current, and changes the registry for the whole cluster.
// Call it only from the cluster's loop.
//
// Every change is a compare-and-swap at one arbiter: the founding node's copy until a volume
// exists, and from then on a record on the home volume. The founder's last change is the one that
// names the home volume, and it refuses all later ones; the record is first written by the change
// after that. So there is nothing to hand over, and no moment with two arbiters. Copies hold only
// committed versions, which lets any node adopt a higher version from any other.
#pragma once

#include <functional>
#include <memory>

#include "cluster/network.h"
#include "cluster/state_folder.h"
#include "format/file_types.h"
#include "runtime/sync.h"

namespace covol {

// The registry's record on a volume. Calls end within `limit`. kUnreachable: the volume cannot
// serve it now, and a write may yet take effect.
class HomeRecord {
 public:
  virtual ~HomeRecord() = default;

  virtual Task<Result<StoredRecord>> read(Uuid volume, Duration limit) = 0;
  // kConflict unless the record is at `expected_version`.
  virtual Task<Status> write(Uuid volume, std::uint64_t expected_version, Bytes value,
                             Duration limit) = 0;
};

class Registrar {
 public:
  // Is given the newest registry, maybe several times, and must do nothing the second time.
  using Edit = std::function<Status(Registry&)>;
  using Observer = std::function<void(const Registry&)>;

  // `on_change` is told of each version that is adopted after `initial`.
  Registrar(Loop& loop, NodeId self, Registry initial, const StateFolder& folder, Network& network,
            HomeRecord& home, Observer on_change);

  // Starts to look for newer versions in the background.
  void start();
  // Fails the changes that are waiting. Destroy the registrar only when every call has returned.
  Task<> stop();

  // Valid until the caller next waits.
  [[nodiscard]] const Registry& current() const { return current_; }

  // Ends within a bounded time. On success the change is durable, and the nodes that answer
  // promptly have it. After kOutcomeUnknown it may yet take effect; after other errors it will not.
  Task<Status> change(Edit edit);

  // Takes a committed version of this cluster's registry, if it is newer than ours.
  Task<> adopt(Registry registry);
  // The founder's side of a change. kConflict unless `next` follows the founder's copy, and that
  // has no home volume.
  Task<Status> commit_as_founder(Registry next);

 private:
  Task<Status> change_in_turn(const Edit& edit, TimePoint deadline);
  // Brings our copy up to the arbiter's. Returns the version of the home volume's record.
  Task<Result<std::uint64_t>> catch_up(TimePoint deadline);
  Task<Status> commit(Registry next, std::optional<Uuid> home, std::uint64_t record_version,
                      TimePoint deadline);
  [[nodiscard]] Error without_arbiter(const Error& cause, bool in_doubt) const;

  [[nodiscard]] bool lists_this_node(const Registry& registry) const;
  Task<Status> save(const Registry& registry);
  void install(Registry registry);

  Task<Status> exchange_with(NodeId node, Duration limit);
  Task<> exchange_with_all();
  Task<> keep_exchanging();
  Task<> keep_reading_home();

  Loop& loop_;
  const NodeId self_;
  Registry current_;
  const StateFolder& folder_;
  Network& network_;
  HomeRecord& home_;
  Observer on_change_;
  std::unique_ptr<Worker> disk_;
  Mutex saving_;    // Held from comparing versions until the new one is installed.
  Mutex changing_;  // Spares this node's changes from conflicting with each other.
  Event stopping_;
  Gate tasks_;
};

}  // namespace covol
