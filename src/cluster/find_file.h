#pragma once

#include "client/client.h"
#include "cluster/names.h"

namespace covol {

// The regular file that an administrator names. Follows no symbolic link, and an error says which
// part of the path is at fault. Run it on the volume's loop.
Task<Result<Attributes>> find_file(Client& client, VolumePath path);

}  // namespace covol
