// A file of a volume as an export. Create, call and close it on the volume's loop.
//
// It holds the locks that QEMU would hold on the file. If they are lost, by an eviction or a
// stop, while a client may be relying on them, it fails for good: it has to be removed and added
// again. Otherwise it takes them again by itself.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "client/client.h"
#include "frontend/block/export.h"
#include "runtime/loop.h"

namespace covol {

// What must be known of an export after a restart. The numbers are stored: add at the end.
enum class ExportMark : std::uint8_t {
  kIdle,      // Nobody relies on it. Also for a new export.
  kIncoming,  // The same, for the destination of a migration: it leaves the locks to the source.
  kInUse,  // It has clients, or one vanished without signing off. Without its handle, it restarts
           // as kFailed.
  kHandedOver,  // It restarts as kHandedOver.
};

// The numbers are handed over.
enum class ExportState : std::uint8_t {
  kServing,
  kIncoming,    // It serves reads, and holds writes until the source lets go.
  kWaiting,     // For its locks or its file. It admits nobody, and keeps trying.
  kHandedOver,  // To an incoming export. It holds no lock and admits nobody, for good.
  kFailed,      // It holds no lock and admits nobody, for good.
};

struct ExportStatus {
  ExportState state = ExportState::kWaiting;
  std::string reason;  // For people. May be empty while it serves.
  std::size_t clients = 0;
  std::uint64_t size_bytes = 0;  // As last seen.
};

struct FileExportSpec {
  std::string name;
  InodeId inode{};
  bool read_only = false;  // Not with kIncoming.
  // kIdle or kIncoming for a new export; otherwise the last one given to `store_mark`.
  ExportMark mark = ExportMark::kIdle;

  // Both are called on the volume's loop, and never after close() has succeeded.
  // Durable on success. One call at a time. The first client is admitted only once it succeeds.
  std::function<Task<Status>(ExportMark)> store_mark;
  // For messages that say who holds a lock.
  std::function<std::string(NodeId)> name_of_node;

  bool keeps_flag = false;  // See UnflushedFlag.
};

class FileExport : public Export {
 public:
  // For a new export. Waits for as long as the volume is paused. kRefused: somebody else uses the
  // file, and the message names the node and the process. `client` must live until close().
  static Task<Result<std::shared_ptr<FileExport>>> open(Loop& loop, Client& client,
                                                        FileExportSpec spec);
  // For one from before a restart, whose handle it claims if the client has inherited that.
  // What would make open() fail leaves this one kWaiting.
  static std::shared_ptr<FileExport> restore(Loop& loop, Client& client, FileExportSpec spec);

  [[nodiscard]] virtual ExportStatus status() const = 0;
  // Tells the one guest that may come back and go on. It lasts for as long as the handle does.
  [[nodiscard]] virtual std::optional<std::uint64_t> guest_token() const = 0;
  virtual void set_guest_token(std::optional<std::uint64_t> token) = 0;

  // Expels the clients, flushes, and lets go of the file. kRefused: there are clients, `force` is
  // not set, and nothing has changed. kIo: it is closed, but is kFailed, perhaps by this flush; a
  // call made after that succeeds. It waits for calls under way, so for as long as the volume is
  // paused, but not once that has stopped. May be called again, also while a call is under way.
  // After a success, the export may be destroyed on any thread.
  virtual Task<Status> close(bool force) = 0;
};

}  // namespace covol
