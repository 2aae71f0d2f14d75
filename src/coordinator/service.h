// What the coordinator does for each operation.
#pragma once

#include <list>

#include "coordinator/call.h"
#include "coordinator/copier.h"
#include "coordinator/reaper.h"
#include "coordinator/unmapper.h"

namespace covol {

class Service {
 public:
  Service(CoordinatorState& state, Reaper& reaper, Unmapper& unmapper)
      : state_(state), reaper_(reaper), unmapper_(unmapper), copier_(state, reaper) {}

  // Does it and replies.
  Task<> serve(Call& call, const op::Operation& operation);
  // The term has ended: stops waiting for this node's client, which may need the next coordinator.
  void drop_errands();

 private:
  // Names, attributes and records: service.cpp.
  Task<msg::Reply> handle(Call& call, const op::Lookup& lookup);
  Task<msg::Reply> handle(Call& call, const op::ReadSymlink& read);
  Task<msg::Reply> handle(Call& call, const op::List& list);
  Task<msg::Reply> handle(Call& call, const op::Create& create);
  Task<msg::Reply> handle(Call& call, const op::Link& link);
  Task<msg::Reply> handle(Call& call, const op::Remove& remove);
  Task<msg::Reply> handle(Call& call, const op::Rename& rename);
  Task<msg::Reply> handle(Call& call, const op::GetXattrs& get);
  Task<msg::Reply> handle(Call& call, const op::ReadRecord& read);
  Task<msg::Reply> handle(Call& call, const op::WriteRecord& write);
  Task<msg::Reply> handle(Call& call, const op::HandOver& request);

  // service_paths.cpp.
  Task<msg::Reply> handle(Call& call, const op::FindPaths& find);

  // Whatever involves grants: service_data.cpp.
  Task<msg::Reply> handle(Call& call, const op::GetAttributes& get);
  Task<msg::Reply> handle(Call& call, const op::ChangeAttributes& change);
  Task<msg::Reply> handle(Call& call, const op::ChangeXattr& change);
  Task<msg::Reply> handle(Call& call, const op::Acquire& acquire);
  Task<msg::Reply> handle(Call& call, const op::StopSharing& stop);
  Task<msg::Reply> handle(Call& call, const op::Commit& commit);
  Task<msg::Reply> handle(Call& call, const op::SyncWriters& sync);
  Task<msg::Reply> handle(Call& call, const op::AnnounceSize& announce);
  Task<msg::Reply> handle(Call& call, const op::GetExtents& get);
  Task<> finish_truncating(InodeId inode, InodeLocks::Lock lock);

  // Shared blocks and snapshots: service_copies.cpp.
  Task<msg::Reply> handle(Call& call, const op::ShareBlocks& share);
  Task<msg::Reply> handle(Call& call, const op::Clone& clone);
  Task<msg::Reply> handle(Call& call, const op::CreateSnapshot& create);
  Task<msg::Reply> handle(Call& call, const op::RestoreSnapshot& restore);
  Task<msg::Reply> handle(Call& call, const op::DeleteSnapshot& remove);
  Task<msg::Reply> handle(Call& call, const op::WatchCopy& watch);
  Task<msg::Reply> handle(Call& call, const op::ListSnapshots& list);
  Task<msg::Reply> handle(Call& call, const op::MeasureSnapshot& measure);
  Task<msg::Reply> copy_making_room(std::function<Task<msg::Reply>()> copy);

  // Free space and pools: service_space.cpp.
  Task<msg::Reply> handle(Call& call, const op::GetSpace& get);
  Task<msg::Reply> handle(Call& call, const op::CheckRoom& check);
  Task<msg::Reply> handle(Call& call, const op::Refill& refill);
  Task<msg::Reply> handle(Call& call, const op::ReturnSpace& returned);
  Task<msg::Reply> handle(Call& call, const op::DissolvePool& dissolve);
  // Like Call::change(), but if the volume is full, recalls every pool and tries once more.
  Task<msg::Reply> change_making_room(Call& call, std::vector<InodeId> expected, Call::Work work);
  Task<Status> make_room();
  void report_fullness(NodeId refused, const Error& cause);

  // The volume as a whole: service_volume.cpp.
  Task<msg::Reply> handle(Call& call, const op::GrowVolume& grow);
  Task<msg::Reply> handle(Call& call, const op::SettleVolume& settle);

  // Locks: service_locks.cpp.
  Task<msg::Reply> handle(Call& call, const op::Lock& lock);
  Task<msg::Reply> handle(Call& call, const op::FindConflict& find);
  Task<msg::Reply> handle(Call& call, const op::GetHolders& get);
  Task<std::optional<HeldLock>> find_conflict(Call& call, InodeId inode, OwnedLocks wanted);

  // File redirection: service_files.cpp.
  Task<msg::Reply> handle(Call& call, const op::ReadFile& read);
  Task<msg::Reply> handle(Call& call, const op::WriteFile& write);
  Task<msg::Reply> handle(Call& call, const op::GrowFile& grow);
  Task<msg::Reply> handle(Call& call, const op::ChangeSpace& change);
  Task<msg::Reply> handle(Call& call, const op::FindReceipt& find);
  Task<msg::Reply> run_errand(Call& call, op::FileWork work);

  CoordinatorState& state_;
  Reaper& reaper_;
  Unmapper& unmapper_;
  Copier copier_;
  std::list<Future<Result<Bytes>>> errands_;
  TimePoint next_fullness_report_ = TimePoint::min();
};

}  // namespace covol
