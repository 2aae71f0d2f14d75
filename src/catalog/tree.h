// The directory tree, with the rules of POSIX but for permissions.
#pragma once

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

}  // namespace covol::tree
