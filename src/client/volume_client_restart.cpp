// The client's part in a restart: what it leaves to the next process, and takes from the last.
#include "client/volume_client.h"

namespace covol {

void VolumeClient::note_handle(HandleId handle) {
  const Handle& it = handles_.at(handle);
  if (it.mode.keeper == HandleKeeper::kNobody || !journal_.is_kept()) return;
  const Incarnation incarnation = it.tenure->link().incarnation();
  journal_.note(kept::Opened{handle, it.file->inode, it.mode, incarnation, !check(handle).ok(),
                             it.opener, it.note});
}

void VolumeClient::note_unconfirmed(InodeId inode) {
  using enum kept::Unconfirmed::Stage;
  const auto it = unconfirmed_.find(inode);
  auto stage = kConfirmed;
  if (it != unconfirmed_.end()) stage = it->second.lost ? kLost : kWaiting;
  journal_.note(kept::Unconfirmed{inode, stage});
}

void VolumeClient::recount() {
  if (tenures_.current()) tenures_.current()->recount();
  for (const auto& [handle, it] : handles_) note_handle(handle);
  for (const auto& [inode, it] : unconfirmed_) note_unconfirmed(inode);
}

// The journal is replaced only once all that it held has been taken up.
void VolumeClient::begin_journal(const Heartbeat& heartbeat, const MakeTenure& make) {
  const std::uint64_t restarts = legacy_ ? legacy_->life.restarts + 1 : 0;
  Legacy legacy = std::exchange(legacy_, std::nullopt).value_or(Legacy{});
  journal_.begin({heartbeat.process(), restarts}, std::move(legacy.calls), [this] { recount(); });
  last_handle_ = journal_.first_number();
  const std::shared_ptr<Tenure> bygone = make();
  bygone->link().lease().end("this node had lost its place on the volume when covold restarted");
  std::shared_ptr<Tenure> heir = bygone;
  if (legacy.incarnation != Incarnation{}) {
    heir = make();
    heir->inherit(legacy);
    tenures_.inherit(heir);
  }
  for (const auto& [handle, it] : legacy.handles) {
    inherit_handle(it, it.incarnation == legacy.incarnation && !it.lost ? heir : bygone);
  }
  for (const auto& [inode, stage] : legacy.unconfirmed) {
    const Future<Status> outcome(loop_);
    const bool lost = stage == kept::Unconfirmed::Stage::kLost;
    gate_.spawn(deliver((lost ? bygone : heir)->await_readiness(), outcome));
    gate_.spawn(watch_close(inode, outcome));
  }
  journal_.start();
}

void VolumeClient::inherit_handle(const kept::Opened& it, const std::shared_ptr<Tenure>& tenure) {
  const FileRef file = tenure->files().get(it.inode);
  file->registered = true;
  file->follows = file->follows || it.mode.follows_size;
  file->maybe_cached = file->maybe_cached || it.mode.cached;
  if (it.mode.cached) pages_.handle_opened(it.inode, it.mode, 0);
  // Telling the front end the size anew stores a byte, which could undo a mapped write. So it is
  // taken to know the first size that it is shown.
  if (it.mode.cached && it.mode.writable) pages_.note_size(it.inode, kMaxFileBytes);
  const TimePoint now = loop_.now();
  handles_.emplace(it.handle, Handle{it.mode, tenure, file, now, RecentIo(now), it.opener, false,
                                     it.lost, it.note});
  unclaimed_.emplace(it.handle);
}

std::vector<InheritedHandle> VolumeClient::claim_inherited(HandleKeeper keeper,
                                                           const std::string& name) {
  std::vector<InheritedHandle> claimed;
  std::set<InodeId> cached;
  std::erase_if(unclaimed_, [&](HandleId handle) {
    const Handle& it = handles_.at(handle);
    if (it.mode.keeper != keeper || it.note.name != name) return false;
    claimed.push_back({handle, it.file->inode, it.mode, it.note.contents});
    if (it.mode.cached) cached.insert(it.file->inode);
    return true;
  });
  // The predecessor may have given a grant up, and not lived to invalidate what it had covered.
  for (const InodeId inode : cached) pages_.invalidate(inode, Range::all());
  return claimed;
}

void VolumeClient::close_unclaimed() {
  legacy_has_users_ = false;
  for (const HandleId handle : std::exchange(unclaimed_, {})) close(handle);
}

void VolumeClient::keep_note(HandleId handle, HandleNote note) {
  const auto it = handles_.find(handle);
  if (it == handles_.end() || it->second.note == note) return;
  it->second.note = std::move(note);
  note_handle(handle);
}

Task<> VolumeClient::prepare_to_freeze(Duration patience) {
  const std::shared_ptr<Tenure> tenure = tenures_.current();
  if (tenure) co_await tenure->flush_for_restart(patience);
}

void VolumeClient::freeze() {
  const std::shared_ptr<Tenure> tenure = tenures_.current();
  if (tenure && !tenure->link().lease().standing().ok()) journal_.note(kept::Admitted{});
  journal_.seal();
  tenures_.close();
  if (tenure) tenure->link().lease().end("covold is restarting");
}

}  // namespace covol
