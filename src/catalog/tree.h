// The directory tree, with the rules of POSIX but for permissions.
#pragma once

#include <span>

#include "catalog/transaction.h"

namespace covol::tree {

// Zero if there is no such name.
Result<InodeId> lookup(Transaction& txn, InodeId directory, const std::string& name);
// Up to `limit` entries after `cookie`, with "." and ".." before the rest.
Result<std::vector<DirectoryEntry>> list(Transaction& txn, InodeId directory, std::uint64_t cookie,
                                         std::size_t limit);

Result<Attributes> create(Transaction& txn, InodeId directory, const std::string& name,
                          NewInode wanted);
Result<Attributes> link(Transaction& txn, InodeId inode, InodeId directory,
                        const std::string& name);
// A regular file that loses its last name stays, for contents::destroy().
Status remove(Transaction& txn, InodeId directory, const std::string& name, bool is_directory);
Status rename(Transaction& txn, InodeId from_directory, const std::string& from_name,
              InodeId to_directory, const std::string& to_name, RenameMode mode);

// Follows no symbolic link. kNotFound if a name is missing.
Result<InodeId> resolve(Transaction& txn, InodeId start, std::span<const std::string> path);
// Whether a regular file has no name, or got its latest in a tree that is now in limbo.
bool is_thrown_away(Transaction& txn, const Attributes& file);
// Whether something could be created under this name.
Status check_vacant(Transaction& txn, InodeId directory, const std::string& name);
// Shows all the directory's names, unless it has more than `limit`.
void show_all_names(Transaction& txn, InodeId directory, std::size_t limit);

// The rest is for moving whole trees. It checks nothing, and counts no links of regular files.
//
// Up to `limit` entries after `cookie`, without "." and "..".
std::vector<DirectoryEntry> children(Transaction& txn, InodeId directory, std::uint64_t cookie,
                                     std::size_t limit);
// For a directory that no node is shown. These note no change.
void insert_unseen(Transaction& txn, InodeId directory, const DirectoryEntry& entry);
void erase_unseen(Transaction& txn, InodeId directory, const DirectoryEntry& entry);
// The name is vacant, or leads to that inode.
void attach(Transaction& txn, InodeId directory, const std::string& name, InodeId inode);
void detach(Transaction& txn, InodeId directory, const std::string& name, InodeId inode);
// The inode has lost a name. If it is a directory, it is empty.
void drop_name(Transaction& txn, InodeId inode);

}  // namespace covol::tree
