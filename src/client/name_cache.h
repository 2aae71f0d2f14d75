// The names, attributes and extended attributes that the coordinator lets this node remember. They
// are good only under the lease. The coordinator bounds the number of inodes; this bounds the rest.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>

#include "protocol/messages.h"

namespace covol {

class NameCache {
 public:
  [[nodiscard]] std::optional<Attributes> attributes(InodeId inode) const;
  [[nodiscard]] const std::vector<Xattr>* xattrs(InodeId inode) const;
  // Zero: known not to exist.
  [[nodiscard]] std::optional<InodeId> lookup(InodeId directory, const std::string& name) const;

  void learn(const msg::Reply& reply);
  void forget(InodeId inode);
  void clear() { *this = {}; }

 private:
  struct Directory {
    std::unordered_map<std::string, InodeId> names;
    bool complete = false;  // It has no others.
  };

  std::unordered_map<InodeId, Attributes> attributes_;
  std::unordered_map<InodeId, Directory> directories_;
  std::unordered_map<InodeId, std::vector<Xattr>> xattrs_;
  std::size_t names_learnt_ = 0;
  std::size_t xattr_bytes_learnt_ = 0;
};

}  // namespace covol
