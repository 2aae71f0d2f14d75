// One attempt to serve a cluster disk from this node. It lives on one of the volume threads.
#pragma once

#include <memory>

#include "cluster/disk_entry.h"
#include "cluster/host.h"
#include "disk/disk_export.h"
#include "disk/whole_disk.h"

namespace covol {

// Make its tasks anywhere, and run them through the thread's inbox: start() first, and stop() last.
// Once stop() has ended, it may be destroyed on any thread.
class HostedDisk {
 public:
  HostedDisk(const Host& host, LoopThread& thread)
      : host_(host), thread_(thread), serving_(thread.loop()) {}

  // Takes the LUN, and then lets clients find it, until the tenure ends.
  Task<> start(DiskTenureSpec spec);
  // Expels the clients. A reservation that is the node's stays.
  Task<Status> stop();
  // Leaves the clients to the next process.
  Task<Status> freeze();

  Task<> set_barrier_wait(Duration wait);

  Task<DiskHealth> health();
  // Why its tenure has ended, if it has.
  Task<Status> standing();
  // Admits no clients from now on. kRefused: it has some, and no `force`.
  Task<Status> shut(bool force);
  // After shut(); see DiskTenure::release().
  Task<Status> release(Duration patience);

 private:
  Task<> serve();
  void withdraw();

  const Host& host_;
  LoopThread& thread_;
  std::string name_;
  std::unique_ptr<PathSource> paths_;
  std::unique_ptr<DiskTenure> tenure_;
  std::unique_ptr<WholeDisk> device_;
  std::shared_ptr<DiskExport> export_;  // While it is published, and until stop().
  std::string publishing_problem_;
  bool shut_ = false;
  Gate serving_;
};

}  // namespace covol
