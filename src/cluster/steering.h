// What an administrator changes in a running cluster: its settings, and the settings, owner and
// route of a volume. Each change is recorded as an event. Call it only from the cluster's loop.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cluster/settings.h"
#include "cluster/timeline.h"
#include "cluster/volume_set.h"

namespace covol {

struct Redirection {
  VolumeEntry volume;
  Overview overview;
  std::vector<std::size_t> pending;  // The overview's nodes that do not show the new mode.
};

struct Move {
  std::string volume;
  std::string owner;
  std::string former_owner;
};

// Every call ends within a bounded time.
class Steering {
 public:
  using Survey = std::function<Task<Result<Overview>>()>;

  Steering(Loop& loop, Registrar& registrar, VolumeSet& volumes, Timeline& timeline, Survey survey,
           Event& stopping)
      : loop_(loop),
        registrar_(registrar),
        volumes_(volumes),
        timeline_(timeline),
        survey_(std::move(survey)),
        stopping_(stopping) {}

  Task<Result<SettingReport>> set(std::string key, std::string value);
  Task<Result<SettingReport>> set_volume(std::string volume_name, std::string key,
                                         std::string value);
  // Waits for the nodes that answer to show the new mode.
  Task<Result<Redirection>> redirect(std::string volume_name, bool redirected);
  // Waits for the nodes that answer to know the new owner.
  Task<Result<Move>> move(std::string volume_name, std::string node_name);

 private:
  using Test = std::function<bool(const VolumeReport&)>;

  // Makes the change, and records the event unless there was nothing to change.
  Task<Status> change(Registrar::Edit edit, ClusterEvent event);
  // The last overview: one in which every node that answers passes, unless `limit` came first.
  Task<Result<Overview>> wait_for_nodes(Uuid volume, Test passes, Duration limit);

  Loop& loop_;
  Registrar& registrar_;
  VolumeSet& volumes_;
  Timeline& timeline_;
  const Survey survey_;
  Event& stopping_;
};

}  // namespace covol
