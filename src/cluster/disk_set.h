// The cluster disks, on this node. Call it only from the cluster's loop.
#pragma once

#include <memory>

#include "cluster/member_parts.h"

namespace covol {

// It runs nothing while the cluster has no disks.
class DiskSet {
 public:
  // It may use `parts` from start() on.
  explicit DiskSet(MemberParts& parts);
  ~DiskSet();

  void start();
  // The registry has changed.
  void follow();
  // The volumes still run, and the registry can still be changed, until this ends.
  Task<> stop();
  // Leaves the disks' clients to the next process, which takes the disks back as after a crash.
  Task<> freeze();
  // Waits briefly at most.
  Task<std::vector<DiskReport>> report();
  // From any node: moves away those of that node's disks that have no clients. Returns a remark,
  // for people, on each that stays.
  Task<std::vector<std::string>> vacate(NodeId node);

 private:
  struct Jobs;

  MemberParts& parts_;
  std::unique_ptr<Jobs> jobs_;  // From start() on.
};

}  // namespace covol
