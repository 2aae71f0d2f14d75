// Who has a file open or locked.
#pragma once

#include <string>

#include "client/client.h"
#include "cluster/names.h"

namespace covol {

// In order of node, process and offset. Run it on the volume's loop.
Task<Result<FileHolders>> find_holders(Client& client, VolumePath path);

// What the lock says in QEMU's convention, such as "uses read, write". Empty for any other lock.
std::string meaning_to_qemu(const FileLock& lock);

}  // namespace covol
