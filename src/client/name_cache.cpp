#include "client/name_cache.h"

namespace covol {
namespace {

constexpr std::size_t kMaxNames = 262144;
constexpr std::size_t kMaxXattrBytes = 32 * kMiB;

}  // namespace

std::optional<Attributes> NameCache::attributes(InodeId inode) const {
  const auto found = attributes_.find(inode);
  return found == attributes_.end() ? std::nullopt : std::optional(found->second);
}

const std::vector<Xattr>* NameCache::xattrs(InodeId inode) const {
  const auto found = xattrs_.find(inode);
  return found == xattrs_.end() ? nullptr : &found->second;
}

std::optional<InodeId> NameCache::lookup(InodeId directory, const std::string& name) const {
  const auto known = directories_.find(directory);
  if (known == directories_.end()) return std::nullopt;
  const auto& [names, complete] = known->second;
  if (const auto found = names.find(name); found != names.end()) return found->second;
  // The coordinator says what is wrong with a name.
  return complete && check_file_name(name).ok() ? std::optional(InodeId{}) : std::nullopt;
}

void NameCache::learn(const msg::Reply& reply) {
  if (xattr_bytes_learnt_ > kMaxXattrBytes) {
    xattrs_.clear();
    xattr_bytes_learnt_ = 0;
  }
  for (const auto& [inode, attributes, xattrs] : reply.inodes) {
    if (xattrs) {
      xattrs_[inode] = *xattrs;
      for (const Xattr& it : *xattrs)
        xattr_bytes_learnt_ += sizeof it + it.name.size() + it.value.size();
    } else {
      xattrs_.erase(inode);
    }
    if (attributes) {
      attributes_[inode] = *attributes;
    } else {
      attributes_.erase(inode);
    }
  }
  if ((names_learnt_ += reply.names.size()) > kMaxNames) {
    directories_.clear();
    names_learnt_ = 0;
  }
  for (const auto& [directory, name, inode] : reply.names) {
    if (inode) {
      directories_[directory].names[name] = *inode;
    } else {
      directories_.erase(directory);
    }
  }
  if (reply.listed != InodeId{}) directories_[reply.listed].complete = true;
}

void NameCache::forget(InodeId inode) {
  attributes_.erase(inode);
  xattrs_.erase(inode);
  directories_.erase(inode);
}

}  // namespace covol
