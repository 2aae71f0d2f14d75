// Does what the registry asks of this node as the owner of one cluster disk: serves it, and hands
// it over. Call it only from the cluster's loop.
#pragma once

#include <memory>

#include "cluster/disk_hosting.h"
#include "cluster/member_parts.h"

namespace covol {

class DiskKeeper {
 public:
  DiskKeeper(MemberParts& parts, std::string name, LoopThread& thread);

  // Until the node is no longer the owner, or stop(). Destroy the keeper only when this has ended.
  Task<> run();
  // The registry has changed.
  void follow();
  // A disk without clients is given to another node, if that can be done quickly.
  void stop();
  // See HostedDisk.
  [[nodiscard]] Future<Status> freeze() const;

  // Nothing unless it has taken that term up. The keeper need not outlive the future.
  [[nodiscard]] std::optional<Future<DiskHealth>> health(DiskTerm term) const;

 private:
  // The entry as it is now, while the term lasts and the node is not stopping.
  [[nodiscard]] std::optional<DiskEntry> current() const;
  [[nodiscard]] DiskTenureSpec spec() const;
  [[nodiscard]] Status check_can_serve() const;

  Task<> serve();
  // True once the attempt to serve is over.
  Task<bool> tend(DiskEntry entry);
  Task<bool> hand_over(DiskEntry entry, DiskHandover handover);
  Task<> tidy(DiskEntry entry);
  Task<> step_down();
  Task<> stop_hosting();

  template <typename T>
  Task<T> on_thread(Task<T> task);
  // Fails early if the node stops or the term ends.
  Task<Status> change(Task<Status> task);
  Task<> pause(Duration limit);

  MemberParts& parts_;
  const std::string name_;
  LoopThread& thread_;
  DiskEntry taken_up_;  // As it was when the present attempt began.
  std::unique_ptr<HostedDisk> hosted_;
  DiskHealth idle_health_;  // For when nothing is hosted.
  bool poked_ = false;
  bool stopping_ = false;
  Condition wake_;
  Gate tidying_;
};

}  // namespace covol
