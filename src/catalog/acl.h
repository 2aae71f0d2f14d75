// POSIX access control lists, in the encoding that Linux gives them as extended attributes.
#pragma once

#include <optional>
#include <vector>

#include "base/types.h"

namespace covol {

inline constexpr const char* kAccessAclName = "system.posix_acl_access";
inline constexpr const char* kDefaultAclName = "system.posix_acl_default";

class Acl {
 public:
  // Nothing unless it is well formed.
  static std::optional<Acl> parse(ByteView value);
  [[nodiscard]] Bytes value() const;

  // The nine bits of a mode that stand for it.
  [[nodiscard]] std::uint32_t permissions() const;
  void set_permissions(std::uint32_t mode);
  // Those bits say it all.
  [[nodiscard]] bool is_plain() const { return entries_.size() == 3; }

 private:
  struct Entry {
    std::uint16_t tag = 0;
    std::uint16_t permissions = 0;
    std::uint32_t id = 0;
  };

  // Where the entry's permissions are in a mode, if they are there.
  [[nodiscard]] std::optional<int> shift_of(const Entry& entry) const;

  std::vector<Entry> entries_;
};

}  // namespace covol
