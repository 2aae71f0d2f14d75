#include "catalog/xattrs.h"

#include <fmt/core.h>

#include "catalog/acl.h"
#include "catalog/inodes.h"
#include "catalog/space.h"

namespace covol::xattrs {
namespace {

constexpr std::uint32_t kAccessBits = 0777;

std::optional<Bytes> find(Transaction& txn, InodeId inode, const std::string& name) {
  Bytes value;
  Rows row = txn.db.query("SELECT value FROM xattrs WHERE inode = ? AND name = ?", inode, name);
  if (!row.next(value)) return std::nullopt;
  return value;
}

std::optional<Acl> find_acl(Transaction& txn, InodeId inode, const std::string& name) {
  const std::optional<Bytes> value = find(txn, inode, name);
  return value ? Acl::parse(*value) : std::nullopt;
}

void put(Transaction& txn, InodeId inode, const std::string& name, const Bytes& value) {
  txn.db.execute("REPLACE INTO xattrs VALUES (?, ?, ?)", inode, name, value);
}

void erase(Transaction& txn, InodeId inode, const std::string& name) {
  txn.db.execute("DELETE FROM xattrs WHERE inode = ? AND name = ?", inode, name);
}

void apply_access_acl(Transaction& txn, Attributes& file, const Acl& acl) {
  file.mode = (file.mode & ~kAccessBits) | acl.permissions();
  if (acl.is_plain()) {
    erase(txn, file.inode, kAccessAclName);
  } else {
    put(txn, file.inode, kAccessAclName, acl.value());
  }
}

Status check_total(Transaction& txn, InodeId inode) {
  std::uint64_t list_bytes = 0;
  std::uint64_t values_bytes = 0;
  txn.db
      .query("SELECT sum(length(name) + 1), sum(length(value)) FROM xattrs WHERE inode = ?", inode)
      .next(list_bytes, values_bytes);
  if (list_bytes <= kMaxXattrListBytes && values_bytes <= kMaxXattrValuesBytes) return {};
  return Error{Errc::kNoSpace,
               fmt::format("a file's attributes have at most {} bytes of names and {} of values",
                           kMaxXattrListBytes, kMaxXattrValuesBytes)};
}

Status set(Transaction& txn, Attributes& file, const XattrChange& change, const Bytes& value) {
  if (value.size() > kMaxXattrValueBytes) {
    return Error{Errc::kInvalidArgument,
                 fmt::format("an attribute's value has at most {} bytes", kMaxXattrValueBytes)};
  }
  if (Status room = space::check_room(txn); !room.ok()) return room;
  const bool is_acl = change.name == kAccessAclName || change.name == kDefaultAclName;
  const std::optional<Acl> acl = is_acl ? Acl::parse(value) : std::nullopt;
  if (is_acl && !acl) return Error{Errc::kInvalidArgument, "the ACL is malformed"};
  if (acl && change.name == kAccessAclName) {
    apply_access_acl(txn, file, *acl);
    if (change.clears_set_group_id) file.mode &= ~kSetGroupId;
  } else {
    put(txn, file.inode, change.name, value);
  }
  return check_total(txn, file.inode);
}

}  // namespace

bool any(Transaction& txn, InodeId inode) {
  return txn.db.number("SELECT 1 FROM xattrs WHERE inode = ? LIMIT 1", inode) != 0;
}

bool has(Transaction& txn, InodeId inode, const std::string& name) {
  return txn.db.number("SELECT 1 FROM xattrs WHERE inode = ? AND name = ?", inode, name) != 0;
}

std::vector<Xattr> list(Transaction& txn, InodeId inode) {
  std::vector<Xattr> found;
  Rows rows = txn.db.query("SELECT name, value FROM xattrs WHERE inode = ? ORDER BY name", inode);
  for (Xattr it; rows.next(it.name, it.value);) found.push_back(it);
  return found;
}

Status change(Transaction& txn, InodeId inode, const XattrChange& change) {
  const std::string& name = change.name;
  if (name.empty() || name.size() > kMaxXattrNameBytes || name.find('\0') != std::string::npos) {
    return Error{Errc::kInvalidArgument,
                 fmt::format("an attribute's name has 1 to {} bytes", kMaxXattrNameBytes)};
  }
  Result<Attributes> file = inodes::get(txn, inode);
  if (!file.ok()) return file.error();
  const bool present = has(txn, inode, name);
  if (present && change.precondition == XattrChange::Precondition::kAbsent) {
    return Error{Errc::kExists, "the file has that attribute already"};
  }
  if (!present && change.precondition == XattrChange::Precondition::kPresent) {
    return Error{Errc::kNotFound, "the file has no such attribute"};
  }
  if (!change.value) {
    erase(txn, inode, name);
  } else if (Status stored = set(txn, *file, change, *change.value); !stored.ok()) {
    return stored;
  }
  file->changed = txn.now;
  inodes::put(txn, *file);
  return {};
}

void follow_mode(Transaction& txn, const Attributes& file) {
  std::optional<Acl> acl = find_acl(txn, file.inode, kAccessAclName);
  if (!acl) return;
  acl->set_permissions(file.mode);
  put(txn, file.inode, kAccessAclName, acl->value());
}

void inherit(Transaction& txn, InodeId directory, Attributes& file, std::uint32_t umask) {
  const std::uint32_t asked = file.mode;
  if (std::optional<Acl> acl = find_acl(txn, directory, kDefaultAclName)) {
    if (file.is(kTypeDirectory)) put(txn, file.inode, kDefaultAclName, acl->value());
    acl->set_permissions(acl->permissions() & file.mode);
    apply_access_acl(txn, file, *acl);
  } else {
    file.mode &= ~(umask & kAccessBits);
  }
  if (file.mode != asked) inodes::put(txn, file);
}

}  // namespace covol::xattrs
