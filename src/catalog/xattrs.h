// Extended attributes, and the rules that tie the ACLs among them to a file's mode.
#pragma once

#include "catalog/transaction.h"

namespace covol::xattrs {

bool any(Transaction& txn, InodeId inode);
bool has(Transaction& txn, InodeId inode, const std::string& name);
// In order of name.
std::vector<Xattr> list(Transaction& txn, InodeId inode);
Status change(Transaction& txn, InodeId inode, const XattrChange& change);

// Brings the access ACL, if there is one, into line with a new mode.
void follow_mode(Transaction& txn, const Attributes& file);
// Gives a new file its directory's default ACL, or else applies `umask` to it.
void inherit(Transaction& txn, InodeId directory, Attributes& file, std::uint32_t umask);

}  // namespace covol::xattrs
