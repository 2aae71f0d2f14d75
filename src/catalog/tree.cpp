#include "catalog/tree.h"

#include <fmt/core.h>

#include "catalog/contents.h"
#include "catalog/inodes.h"
#include "catalog/space.h"
#include "catalog/xattrs.h"

namespace covol::tree {
namespace {

constexpr std::uint64_t kSelfCookie = 1;
constexpr std::uint64_t kParentCookie = 2;

// A name in a directory that exists.
struct Place {
  InodeId directory{};
  std::string name;
  std::optional<Attributes> occupant;

  [[nodiscard]] bool holds_directory() const { return occupant && occupant->is(kTypeDirectory); }
};

bool is_within(Transaction& txn, InodeId directory, InodeId ancestor) {
  for (std::uint64_t depth = 0; depth <= txn.counters.inodes + 1; ++depth) {
    if (directory == ancestor) return true;
    if (directory == kRootInode || directory == kLimboInode) return false;
    directory = inodes::parent_of(txn, directory);
  }
  throw SqlError(Errc::kCorrupt, "a directory in the catalog does not descend from the root");
}

bool is_in_limbo(Transaction& txn, InodeId directory) {
  return directory != kRootInode &&
         txn.db.number("SELECT 1 FROM entries WHERE directory = ? LIMIT 1", kLimboInode) != 0 &&
         is_within(txn, directory, kLimboInode);
}

Status check_directory(Transaction& txn, InodeId directory) {
  const Result<Attributes> found = inodes::get(txn, directory);
  if (!found.ok()) return Error{Errc::kNotFound, "the directory no longer exists"};
  if (!found->is(kTypeDirectory)) return Error{Errc::kNotDirectory, "it is not a directory"};
  if (is_in_limbo(txn, directory)) return Error{Errc::kNotFound, "the directory no longer exists"};
  return {};
}

Attributes get_named(Transaction& txn, InodeId inode) {
  Result<Attributes> found = inodes::get(txn, inode);
  if (!found.ok()) throw SqlError(Errc::kCorrupt, "a name in the catalog leads to no inode");
  return *found;
}

Result<Place> find_place(Transaction& txn, InodeId directory, const std::string& name) {
  const Result<InodeId> inode = lookup(txn, directory, name);
  if (!inode.ok()) return inode.error();
  Place place{directory, name, std::nullopt};
  if (*inode != InodeId{}) place.occupant = get_named(txn, *inode);
  return place;
}

Result<Place> find_vacant_place(Transaction& txn, InodeId directory, const std::string& name) {
  Result<Place> place = find_place(txn, directory, name);
  if (!place.ok()) return place;
  if (place->occupant) return Error{Errc::kExists, "the name is taken"};
  if (const Status room = space::check_room(txn); !room.ok()) return room.error();
  return place;
}

void set_entry(Transaction& txn, InodeId directory, const std::string& name, InodeId inode,
               std::uint32_t mode) {
  txn.db.execute(
      "INSERT INTO entries VALUES (?, ?, ?, ?, ?) ON CONFLICT (directory, name)"
      " DO UPDATE SET inode = excluded.inode, type = excluded.type",
      directory, name, inode, mode & kTypeBits, kParentCookie + ++txn.counters.last_cookie);
}

void erase_entry(Transaction& txn, InodeId directory, const std::string& name) {
  txn.db.execute("DELETE FROM entries WHERE directory = ? AND name = ?", directory, name);
}

// Makes the name lead to `occupant`, or to nothing, and updates its directory. A name that stays
// keeps its cookie, so that a listing under way shows it once.
void assign(Transaction& txn, const Place& place, const std::optional<Attributes>& occupant) {
  if (occupant) {
    set_entry(txn, place.directory, place.name, occupant->inode, occupant->mode);
  } else {
    erase_entry(txn, place.directory, place.name);
  }
  txn.names.push_back({place.directory, place.name, occupant ? occupant->inode : InodeId{}});

  Attributes directory = get_named(txn, place.directory);
  if (place.holds_directory()) --directory.links;
  if (occupant && occupant->is(kTypeDirectory)) ++directory.links;
  directory.modified = directory.changed = txn.now;
  inodes::put(txn, directory);
}

void touch(Transaction& txn, Attributes& inode) {
  inode.changed = txn.now;
  inodes::put(txn, inode);
}

// Whether a name's occupant may be removed, or replaced, by an operation on that kind of inode.
Status check_removable(Transaction& txn, const Attributes& victim, bool as_directory) {
  if (!victim.is(kTypeDirectory)) {
    return as_directory ? Error{Errc::kNotDirectory, "it is not a directory"} : Status{};
  }
  if (!as_directory) return Error{Errc::kIsDirectory, "it is a directory"};
  if (txn.db.number("SELECT 1 FROM entries WHERE directory = ? LIMIT 1", victim.inode) != 0) {
    return Error{Errc::kNotEmpty, "the directory is not empty"};
  }
  return {};
}

void drop_link(Transaction& txn, Attributes victim) {
  victim.links = victim.is(kTypeDirectory) ? 0 : victim.links - 1;
  if (victim.links == 0 && !victim.is(kTypeRegular)) {
    inodes::erase(txn, victim.inode);
    return;
  }
  touch(txn, victim);
  if (victim.links == 0) contents::schedule_destruction(txn, victim.inode);
}

// Whether moving the occupant of `from` to `to` would put a directory inside itself.
bool would_loop(Transaction& txn, const Place& from, const Place& to) {
  return from.occupant && from.holds_directory() &&
         is_within(txn, to.directory, from.occupant->inode);
}

}  // namespace

Result<InodeId> lookup(Transaction& txn, InodeId directory, const std::string& name) {
  if (const Status valid = check_file_name(name); !valid.ok()) return valid.error();
  if (const Status found = check_directory(txn, directory); !found.ok()) return found.error();
  if (directory == kRootInode && name == kSnapshotsName) return kSnapshotsInode;
  return InodeId{
      txn.db.number("SELECT inode FROM entries WHERE directory = ? AND name = ?", directory, name)};
}

Result<std::vector<DirectoryEntry>> list(Transaction& txn, InodeId directory, std::uint64_t cookie,
                                         std::size_t limit) {
  if (const Status found = check_directory(txn, directory); !found.ok()) return found.error();
  std::vector<DirectoryEntry> entries;
  if (cookie < kSelfCookie) entries.push_back({".", directory, kTypeDirectory, kSelfCookie});
  if (cookie < kParentCookie) {
    entries.push_back({"..", inodes::parent_of(txn, directory), kTypeDirectory, kParentCookie});
  }
  for (DirectoryEntry& it :
       children(txn, directory, cookie, limit - std::min(limit, entries.size()))) {
    entries.push_back(std::move(it));
  }
  return entries;
}

Result<Attributes> create(Transaction& txn, InodeId directory, const std::string& name,
                          NewInode wanted) {
  const std::uint32_t type = wanted.mode & kTypeBits;
  if (type == 0 || (type == kTypeSymlink) == wanted.symlink_target.empty()) {
    return Error{Errc::kInvalidArgument, "a file needs a type, and only a symbolic link a target"};
  }
  if (wanted.symlink_target.size() > kMaxSymlinkBytes) {
    return Error{Errc::kNameTooLong,
                 fmt::format("a symbolic link has at most {} bytes", kMaxSymlinkBytes)};
  }
  const Result<Place> place = find_vacant_place(txn, directory, name);
  if (!place.ok()) return place.error();

  if (const Attributes parent = get_named(txn, directory); (parent.mode & kSetGroupId) != 0) {
    wanted.gid = parent.gid;
    if (type == kTypeDirectory) wanted.mode |= kSetGroupId;
  }
  Attributes made = inodes::make(txn, wanted, directory);
  if (type != kTypeSymlink) xattrs::inherit(txn, directory, made, wanted.umask);
  assign(txn, *place, made);
  return made;
}

Result<Attributes> link(Transaction& txn, InodeId inode, InodeId directory,
                        const std::string& name) {
  Result<Attributes> linked = inodes::get(txn, inode);
  if (!linked.ok() || linked->links == 0) return Error{Errc::kNotFound, "the file was deleted"};
  if (linked->is(kTypeDirectory)) return Error{Errc::kNotPermitted, "a directory has one name"};
  const Result<Place> place = find_vacant_place(txn, directory, name);
  if (!place.ok()) return place.error();
  ++linked->links;
  touch(txn, *linked);
  assign(txn, *place, *linked);
  inodes::set_parent(txn, inode, directory);
  return linked;
}

Status remove(Transaction& txn, InodeId directory, const std::string& name, bool is_directory) {
  const Result<Place> place = find_place(txn, directory, name);
  if (!place.ok()) return place.error();
  const std::optional<Attributes>& victim = place->occupant;
  if (!victim) return Error{Errc::kNotFound, "there is no such name"};
  if (Status allowed = check_removable(txn, *victim, is_directory); !allowed.ok()) return allowed;
  assign(txn, *place, std::nullopt);
  drop_link(txn, *victim);
  return {};
}

Status rename(Transaction& txn, InodeId from_directory, const std::string& from_name,
              InodeId to_directory, const std::string& to_name, RenameMode mode) {
  const Result<Place> from = find_place(txn, from_directory, from_name);
  if (!from.ok()) return from.error();
  const Result<Place> to = find_place(txn, to_directory, to_name);
  if (!to.ok()) return to.error();
  std::optional<Attributes> moved = from->occupant;
  std::optional<Attributes> displaced = to->occupant;
  const bool exchange = mode == RenameMode::kExchange;

  if (!moved || (exchange && !displaced)) return Error{Errc::kNotFound, "there is no such name"};
  if (displaced && mode == RenameMode::kNoReplace) return Error{Errc::kExists, "the name is taken"};
  if (displaced && displaced->inode == moved->inode) return {};
  if (would_loop(txn, *from, *to) || (exchange && would_loop(txn, *to, *from))) {
    return Error{Errc::kInvalidArgument, "a directory cannot move into itself"};
  }
  if (displaced && !exchange) {
    Status allowed = check_removable(txn, *displaced, moved->is(kTypeDirectory));
    if (!allowed.ok()) return allowed;
  }

  touch(txn, *moved);
  if (displaced && exchange) touch(txn, *displaced);
  assign(txn, *from, exchange ? displaced : std::nullopt);
  assign(txn, *to, moved);
  if (from_directory != to_directory) {
    inodes::set_parent(txn, moved->inode, to_directory);
    if (displaced && exchange) inodes::set_parent(txn, displaced->inode, from_directory);
  }
  if (displaced && !exchange) drop_link(txn, *displaced);
  return {};
}

Result<InodeId> resolve(Transaction& txn, InodeId start, std::span<const std::string> path) {
  for (const std::string& name : path) {
    Result<InodeId> next = lookup(txn, start, name);
    if (!next.ok()) return next;
    if (*next == InodeId{}) return Error{Errc::kNotFound, "there is no such name"};
    start = *next;
  }
  return start;
}

bool is_thrown_away(Transaction& txn, const Attributes& file) {
  if (file.links == 0) return true;
  const InodeId parent = inodes::parent_of(txn, file.inode);
  return inodes::get(txn, parent).ok() && is_in_limbo(txn, parent);
}

Status check_vacant(Transaction& txn, InodeId directory, const std::string& name) {
  return status_of(find_vacant_place(txn, directory, name));
}

void show_all_names(Transaction& txn, InodeId directory, std::size_t limit) {
  if (txn.db.number("SELECT 1 FROM entries WHERE directory = ? LIMIT 1 OFFSET ?", directory,
                    limit) != 0)
    return;
  Rows rows = txn.db.query("SELECT name, inode FROM entries WHERE directory = ?", directory);
  for (NameChange it{directory}; rows.next(it.name, it.inode);) txn.names.push_back(it);
  if (directory == kRootInode)
    txn.names.push_back({directory, std::string(kSnapshotsName), kSnapshotsInode});
  txn.listed = directory;
}

std::vector<DirectoryEntry> children(Transaction& txn, InodeId directory, std::uint64_t cookie,
                                     std::size_t limit) {
  std::vector<DirectoryEntry> entries;
  Rows rows = txn.db.query(
      "SELECT name, inode, type, cookie FROM entries WHERE directory = ? AND cookie > ?"
      " ORDER BY cookie",
      directory, cookie);
  for (DirectoryEntry it;
       entries.size() < limit && rows.next(it.name, it.inode, it.type, it.cookie);) {
    entries.push_back(it);
  }
  return entries;
}

void insert_unseen(Transaction& txn, InodeId directory, const DirectoryEntry& entry) {
  set_entry(txn, directory, entry.name, entry.inode, entry.type);
  if (entry.type == kTypeDirectory) inodes::add_links(txn, directory, 1);
}

void erase_unseen(Transaction& txn, InodeId directory, const DirectoryEntry& entry) {
  erase_entry(txn, directory, entry.name);
  if (entry.type == kTypeDirectory) inodes::add_links(txn, directory, -1);
}

void attach(Transaction& txn, InodeId directory, const std::string& name, InodeId inode) {
  assign(txn, {directory, name, std::nullopt}, get_named(txn, inode));
  inodes::set_parent(txn, inode, directory);
}

void detach(Transaction& txn, InodeId directory, const std::string& name, InodeId inode) {
  assign(txn, {directory, name, get_named(txn, inode)}, std::nullopt);
}

void drop_name(Transaction& txn, InodeId inode) { drop_link(txn, get_named(txn, inode)); }

}  // namespace covol::tree
