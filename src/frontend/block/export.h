// A disk on offer to clients, whatever protocol they speak. Call it only from its own loop.
#pragma once

#include <functional>
#include <memory>

#include "frontend/block/block_device.h"

namespace covol {

inline constexpr std::size_t kMaxClientsPerExport = 32;

struct DiskShape {
  std::uint64_t size_bytes = 0;
  bool read_only = false;
  bool thin = true;  // Otherwise discard() frees nothing, and zero() is as slow as writing.

  static auto fields(auto& self) { return std::tie(self.size_bytes, self.read_only, self.thin); }
};

// One client's use of an export. Destroy it once its calls have ended.
class AttachedDisk : public BlockDevice {
 public:
  // As it was when the client arrived.
  [[nodiscard]] virtual DiskShape shape() const = 0;
  // The client has said that it is done, so it will not come back and expect the disk unchanged.
  virtual void sign_off() = 0;
  // The guest has stopped, and may go on at another node without hearing how this ends.
  virtual Task<Status> come_to_rest() { return flush(); }
  // Nobody is left to hear of the outcome: changes that are being held back fail.
  virtual void abandon() = 0;
};

// What an export may ask of a client's connection, while the attachment lives.
struct Tether {
  // The client must go. This must not destroy the attachment before it returns.
  std::function<void()> expel;
  // Whether the client has gone, even if its requests have not all been read yet.
  std::function<bool()> is_broken;
  // See Export::freeze().
  std::function<void()> freeze = [] {};
};

class Export {
 public:
  virtual ~Export() = default;

  // Both fail, with a message for the client, if the export admits nobody now.
  virtual Task<Result<DiskShape>> describe() = 0;
  // The export must outlive the attachment.
  virtual Task<Result<std::unique_ptr<AttachedDisk>>> attach(Tether tether) = 0;
  // Admits nobody, and has the connections leave their clients, with the requests under way, to the
  // next process. They answer nothing more.
  virtual void freeze() = 0;
};

}  // namespace covol
