#include "client/legacy.h"

#include "client/lock_keeper.h"

namespace covol {
namespace {

using Stage = kept::Unconfirmed::Stage;

class Replay {
 public:
  explicit Replay(Loop& loop) : loop_(loop) {}

  void apply(const kept::Life& life) { legacy.life = life; }
  void apply(const kept::Rested&) { legacy.rested = true; }
  void apply(const kept::Greeted& it) { legacy.leadership = {it.epoch, it.coordinator}; }
  void apply(const kept::Opened& it) { legacy.handles[it.handle] = it; }
  void apply(const kept::Closed& it) { legacy.handles.erase(it.handle); }
  void apply(const kept::Called& it) { legacy.calls[it.call] = it; }
  void apply(const kept::Answered& it) { legacy.calls.erase(it.call); }
  void apply(const kept::LetGo& it) { legacy.files.erase(it.inode); }
  void apply(const kept::Receipted& it) { file(it.inode).receipts.push_back(it.receipt); }
  void apply(const kept::Changed& it) { file(it.inode).note_change(it.size_bytes, loop_); }
  void apply(const kept::WriteEnded& it) { legacy.writes.end(it.ticket, it.has_landed); }

  void apply(const kept::Admitted& it) {
    for (auto& [id, handle] : legacy.handles) {
      const auto found = legacy.files.find(handle.inode);
      handle.lost =
          handle.lost || handle.mode.writable ||
          (found != legacy.files.end() && LockKeeper::is_locked_through(*found->second, id));
    }
    for (auto& [inode, stage] : legacy.unconfirmed) stage = Stage::kLost;
    legacy.incarnation = it.incarnation;
    legacy.leadership = {};
    legacy.files.clear();
    legacy.writes = {};
  }

  void apply(const kept::Unconfirmed& it) {
    legacy.unconfirmed[it.inode] = it.stage;
    if (it.stage == Stage::kConfirmed) legacy.unconfirmed.erase(it.inode);
  }

  void apply(const kept::Granted& it) {
    file(it.inode).accept({.access = it.access,
                           .blocks = it.blocks,
                           .size_bytes = it.size_bytes,
                           .privileged = it.privileged});
  }

  void apply(const kept::GaveUp& it) {
    File& given = file(it.inode);
    sound = !given.uncommitted.overlaps(it.blocks);
    if (sound) given.give_up(it.blocks, it.keep_reading);
  }

  void apply(const kept::Mapped& it) {
    sound = !it.extent.in_file().empty();
    if (sound) file(it.inode).remap(it.extent);
  }

  void apply(const kept::Unmapped& it) {
    File& punched = file(it.inode);
    punched.extents.remove(it.blocks);
    punched.uncommitted.add(it.blocks);
  }

  void apply(const kept::Committed& it) {
    File& clean = file(it.inode);
    for (RangeSet* set : {&clean.uncommitted, &clean.remapped, &clean.mapped}) set->clear();
    clean.extents = {};
    clean.receipts.clear();
    clean.modified.reset();
    clean.committed_size_bytes = it.size_bytes;
  }

  void apply(const kept::Locked& it) {
    auto& owners = file(it.inode).locks.owners;
    owners[it.locks.owner] = {LockSet::from(it.locks), it.handle};
    if (it.locks.locked.empty()) owners.erase(it.locks.owner);
  }

  void apply(const kept::WriteBegan& it) {
    const ByteView bytes = it.checksums.pieces.front();
    std::vector<std::uint64_t> checksums(bytes.size() / sizeof(std::uint64_t));
    const ByteSpan room = std::as_writable_bytes(std::span(checksums));
    std::ranges::copy(bytes.first(room.size()), room.begin());
    legacy.writes.in_flight[it.ticket] = {it.first_sector, std::move(checksums)};
  }

  void apply(const kept::WritesFlushed& it) {
    while (legacy.writes.landed.size() > it.left) legacy.writes.landed.pop_front();
  }

  Legacy legacy;
  bool sound = true;

 private:
  File& file(InodeId inode) {
    std::shared_ptr<File>& found = legacy.files[inode];
    if (!found) found = std::make_shared<File>(loop_, inode);
    return *found;
  }

  Loop& loop_;
};

}  // namespace

std::optional<Legacy> read_legacy(Loop& loop, ByteView journal) {
  Replay replay(loop);
  Decoder in(journal);
  kept::Entry entry;
  while (replay.sound && !in.finished()) {
    in.get(entry);
    if (in.failed()) return std::nullopt;
    std::visit([&replay](const auto& it) { replay.apply(it); }, entry);
  }
  if (!replay.sound || replay.legacy.life.process == 0) return std::nullopt;
  if (replay.legacy.incarnation == Incarnation{}) replay.apply(kept::Admitted{});
  return std::move(replay.legacy);
}

}  // namespace covol
