// One thread of a program on a node. It makes one call at a time, and tells the checkers of each.
#pragma once

#include "faults/witness.h"

namespace covol::test {

// A file whose sectors the history knows.
struct KnownFile {
  std::size_t number = 0;  // In the history.
  InodeId inode{};
  std::uint64_t first_byte = 0;  // Where its places begin.
  std::size_t places = 0;
};

// What the users of one process share.
struct Process {
  std::size_t node = 0;
  Client& client;
  Loop& loop;
  bool ended = false;  // Killed, or told to stop.
  bool killed = false;
  bool redirected = false;
  // Requests that the coordinator may yet get from it, though it has ended.
  std::vector<History::Change*> stray;
  std::vector<History::Writer*> writers;
};

class User {
 public:
  User(Process& process, History& history, Witness& witness)
      : process_(process), history_(history), witness_(witness) {}

  [[nodiscard]] Process& process() const { return process_; }
  [[nodiscard]] std::uint64_t life() const { return witness_.life_of(process_.node); }
  // Whether a call that began in that life succeeded. A failure must have a cause.
  bool succeeded(const Status& status, std::uint64_t life, std::string_view call);

  // These open the file if need be, and close it after a failure. They say whether they succeeded.
  Task<bool> write(KnownFile file, std::size_t place, std::size_t sectors);
  Task<bool> append(KnownFile file);
  Task<bool> read(KnownFile file, std::size_t place, std::size_t sectors);
  Task<bool> read_log(KnownFile file);
  Task<bool> truncate(KnownFile file, std::size_t place);
  // Syncs too.
  Task<bool> change_space(KnownFile file, SpaceChange::Kind kind, std::size_t place,
                          std::size_t sectors);
  Task<bool> sync(KnownFile file);
  // False also if the file is gone, which is no error.
  Task<bool> open_if_there(KnownFile file);
  // Syncs too, as a loss after closing could be reported to nobody.
  Task<> close(std::size_t file);
  Task<> close_all();

 private:
  struct Handle {
    HandleId id{};
    std::uint64_t life = 0;
    History::Writer* writer = nullptr;  // None if it only reads.
  };

  Task<Status> open(KnownFile file, bool writable);
  Task<Handle*> handle_for(KnownFile file, bool writable);
  bool keep_if(const Status& status, std::size_t file, std::string_view call);
  void end(History::Change& change, bool acknowledged, bool through_coordinator);
  Task<std::optional<Moment>> fetch(KnownFile file, std::uint64_t offset, Bytes& data);

  Process& process_;
  History& history_;
  Witness& witness_;
  std::map<std::size_t, Handle> handles_;
};

}  // namespace covol::test
