// What a process leaves to the next one: named parcels of bytes and descriptors, which something
// else holds in between. Call it from any thread.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "platform/files.h"
#include "runtime/lasting_log.h"

namespace covol {

// Of all that is in parcels and their logs. A parcel of another version is as good as none.
inline constexpr std::uint32_t kHandOverVersion = 1;
// How long a successor keeps clients waiting for a volume or an export that does not come up.
inline constexpr Duration kResumeLimit = std::chrono::seconds(60);

struct Parcel {
  Bytes contents;
  std::vector<UniqueFd> files;
};

class Estate {
 public:
  virtual ~Estate() = default;

  // Replaces the parcel of that name, which is at most 255 characters of ASCII, and no colon. A
  // failure is logged, and leaves none.
  virtual void leave(const std::string& name, ByteView contents, std::vector<int> files) = 0;
  // It stays for later processes too. Only for a parcel with few files.
  virtual std::optional<Parcel> look_at(const std::string& name) = 0;
  // No later process finds it, and its files stay open only for as long as the result lives.
  virtual std::optional<Parcel> take(const std::string& name) = 0;
  [[nodiscard]] virtual std::vector<std::string> names(const std::string& prefix) = 0;
  // The log in that parcel, or else an empty one, in a new parcel whose contents are `label`. Null
  // after a failure, which is logged.
  virtual std::unique_ptr<LastingLog> keep_log(const std::string& name, ByteView label) = 0;
  // Why what is left would not reach a successor.
  [[nodiscard]] virtual Status health() = 0;

  void drop_all(const std::string& prefix) {
    for (const std::string& name : names(prefix)) take(name);
  }
};

}  // namespace covol
