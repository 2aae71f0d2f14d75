// What the cluster needs to serve files and LUNs as disks. The daemon supplies it.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "client/client.h"
#include "runtime/loop_thread.h"
#include "security/certificates.h"
#include "security/refusals.h"

namespace covol {

class Export;

// What the exporter must be told of an export after a restart. Only it knows what the numbers mean.
enum class ExportMemo : std::uint8_t {};

enum class ExportCondition : std::uint8_t { kServing, kIncoming, kWaiting, kHandedOver, kFailed };

struct ExportHealth {
  ExportCondition condition = ExportCondition::kWaiting;
  std::string problem;
  std::size_t clients = 0;
  std::uint64_t size_bytes = 0;
};

struct ExportOrder {
  std::string name;
  InodeId inode{};
  bool read_only = false;
  ExportMemo memo{};
  std::string vhost_socket;     // Empty for none.
  std::string parcel_prefix{};  // For what it leaves in the Estate.
  // Both are for the volume's loop. A memo is durable when its task succeeds.
  std::function<Task<Status>(ExportMemo)> store_memo;
  std::function<std::string(NodeId)> name_of_node;
};

// A file that is served as a disk. It belongs to its volume's loop.
class ServedFile {
 public:
  // Only after close() has succeeded.
  virtual ~ServedFile() = default;

  // Lets clients find it. No other file may be published under its name.
  virtual void publish() = 0;
  [[nodiscard]] virtual ExportHealth health() const = 0;
  // Ends its clients, flushes, and frees its name and its file. Waits out a pause; may overlap.
  // kRefused: it has clients, and no `force`. kIo: it has failed; only a later call frees its name.
  virtual Task<Status> close(bool force) = 0;
  // Leaves its clients to the next process. Nothing else may follow.
  virtual void freeze() = 0;
};

// May be called from several loops at once.
class Exporter {
 public:
  virtual ~Exporter() = default;

  // Lets in remote clients that have an administrator's certificate from this authority.
  virtual Status trust(const Authority& authority) = 0;
  // But not these, even if they are connected.
  virtual void set_refusals(const Refusals& refusals) = 0;
  // What it has had to do without since it started, each with its remedy.
  [[nodiscard]] virtual std::vector<std::string> problems() const = 0;
  [[nodiscard]] virtual std::string uri_of(const std::string& name) const = 0;

  // Lets clients find a disk that belongs to the loop of `thread`. kExists if the name is taken.
  virtual Status publish(const std::string& name, LoopThread& thread,
                         std::shared_ptr<Export> disk) = 0;
  // New clients no longer find it.
  virtual void withdraw(const std::string& name) = 0;

  [[nodiscard]] virtual Status check_vhost_socket(const std::string& path) const = 0;
  // An incoming export overlaps with the file's present user, for a migration.
  [[nodiscard]] virtual ExportMemo first_memo(bool incoming) const = 0;
  // Call these from the loop of `thread`; `client` must live until the file is closed. The first is
  // for a new export, and waits while the volume is paused. kRefused: somebody else uses the file.
  virtual Task<Result<std::shared_ptr<ServedFile>>> open(LoopThread& thread, Client& client,
                                                         ExportOrder order) = 0;
  // For one from before a restart. It keeps trying what it cannot do yet.
  virtual std::shared_ptr<ServedFile> restore(LoopThread& thread, Client& client,
                                              ExportOrder order) = 0;
};

}  // namespace covol
