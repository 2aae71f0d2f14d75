// The locks by which QEMU keeps two users off one image, taken through one handle.
//
// All are shared locks of one byte. Byte 100 + n says "I use permission n", and byte 200 + n says
// "nobody else may". A user locks first and looks for rivals afterwards, so of two that race at
// least one gives up. Bytes from 300 on are ours, for migrations; QEMU ignores them.
#pragma once

#include <optional>
#include <string>

#include "client/client.h"

namespace covol {

enum class ImageUse : std::uint8_t { kRead, kWrite };

// What an incoming export tells the source.
enum class Notice : std::uint16_t { kIncoming = 300, kWriteWaits = 301 };

class ImageLocks {
 public:
  using Rival = std::optional<HeldLock>;

  // Closing the handle ends the locks.
  ImageLocks(Client& client, HandleId handle, const std::string& export_name);

  // Takes nothing, so it disturbs nobody.
  Task<Result<Rival>> find_rival(ImageUse use);
  // If there is a rival, or an error, none of QEMU's bytes is held afterwards.
  Task<Result<Rival>> claim(ImageUse use);
  void release();

  Task<Status> post(Notice notice);
  void retract(Notice notice);
  // By another export.
  Task<Result<bool>> is_posted(Notice notice);

  // Fails once the locks have been lost.
  [[nodiscard]] Status standing();

 private:
  Task<Status> take(Range bytes);
  Task<Result<Rival>> holder_of(Range bytes);
  Status let_go(Range bytes);

  Client& client_;
  HandleId handle_;
  LockOwner owner_;
  Process process_;
};

}  // namespace covol
