// The FileExport behind the interface. One background task moves it between its states; that task,
// arriving clients and close() take turns. The file is closed only while there is no client.
#pragma once

#include <vector>

#include "frontend/block/file_device.h"
#include "frontend/block/file_export.h"
#include "frontend/block/image_locks.h"
#include "frontend/block/unflushed_flag.h"
#include "runtime/sync.h"

namespace covol {

class LockedExport final : public FileExport {
 public:
  LockedExport(Loop& loop, Client& client, FileExportSpec spec);

  // Opens and locks. After a failure nothing is held.
  Task<Status> open_file();
  void start() { keeper_.spawn(keep()); }

  [[nodiscard]] ExportStatus status() const override;
  Task<Result<DiskShape>> describe() override;
  Task<Result<std::unique_ptr<AttachedDisk>>> attach(Tether tether) override;
  void freeze() override;
  Task<Status> close(bool force) override;
  [[nodiscard]] std::optional<std::uint64_t> guest_token() const override { return guest_token_; }
  void set_guest_token(std::optional<std::uint64_t> token) override;

 private:
  class User;
  struct OpenFile {
    HandleId handle;
    FileDevice device;
    ImageLocks locks;
  };

  // In locked_export_restart.cpp. False if there was no handle to go on with.
  bool inherit();
  void leave_note();
  void give_up_on_expected();

  // For arriving clients.
  Task<Result<Semaphore::Permit>> queue_up();
  Task<Result<DiskShape>> look_at_file();
  [[nodiscard]] Status check_admits() const;

  // For users.
  Task<Status> await_right_to_write(const User& user);
  [[nodiscard]] bool must_raise_flag() const;
  Task<Status> set_flag(bool raised);
  void leave(const User& user);

  // For the background task. Those that return a duration say when to look again.
  Task<> keep();
  Task<Duration> take_turn();
  Task<Duration> try_to_take_over();
  Task<Duration> tend_unused();
  Task<Status> become_incoming();
  Task<Status> claim();
  Task<Status> check_predecessor();
  Task<> flush_leftovers();
  Task<Status> store(ExportMark mark);
  void check_standing();
  void enter(ExportState state, std::string reason);
  void fail(std::string cause);
  void use_handle(HandleId handle);
  void close_file();
  void poke();

  [[nodiscard]] bool is_relied_on() const;
  [[nodiscard]] bool has_ended() const;
  [[nodiscard]] bool is_anyone_winding_down() const;
  [[nodiscard]] ExportMark due_mark() const;
  [[nodiscard]] Error refusal_for(const HeldLock& rival) const;

  Loop& loop_;
  Client& client_;
  FileExportSpec spec_;  // With the mark that was last stored.
  std::unique_ptr<OpenFile> file_;
  UnflushedFlag flag_;
  ExportState state_ = ExportState::kWaiting;
  std::string reason_ = "the file has not been opened yet";
  std::string failure_;  // The reason for kFailed, without its remedy.
  std::uint64_t size_bytes_ = 0;
  bool awaits_first_write_;       // It was added as incoming, and has changed nothing yet.
  bool unflushed_ = false;        // Possibly.
  bool client_vanished_ = false;  // It may come back, with what it remembers of the disk.
  bool mark_in_doubt_ = false;    // The last attempt to store one failed.
  bool closing_ = false;
  bool closed_ = false;
  bool frozen_ = false;
  bool poked_ = false;
  std::vector<User*> users_;
  std::size_t expected_ = 0;  // The earlier process's users that have yet to come back.
  TimePoint expected_until_;
  std::optional<std::uint64_t> guest_token_;
  std::size_t arriving_ = 0;
  std::size_t held_writes_ = 0;
  Mutex turn_;
  Condition changed_;  // The state, or the users.
  Condition wake_;     // For the background task.
  Gate keeper_;
};

}  // namespace covol
