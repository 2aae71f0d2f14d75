// Passing descriptors over a Unix socket. Counts and errno are as for sendmsg() and recvmsg().
#pragma once

#include <span>
#include <vector>

#include "base/types.h"
#include "platform/files.h"

namespace covol {

std::ptrdiff_t send_with_files(int socket, std::span<const ByteView> pieces,
                               std::span<const int> files);

struct Received {
  std::ptrdiff_t count = 0;
  bool lost_files = false;  // There were more than `most_files`, or than the process may have.
};

// Adds to `files`. `flags` are those of recvmsg().
Received receive_with_files(int socket, ByteSpan room, std::size_t most_files,
                            std::vector<UniqueFd>& files, int flags = 0);

}  // namespace covol
