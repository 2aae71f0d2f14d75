// Tells whether a thread has been killed, and so will never see the answer to its request.
#pragma once

#include <sys/types.h>

#include <string_view>

namespace covol::fuse {

// Blocks: reading /proc can leave the reader to tear down a dead process's mappings, which waits
// for our own answers. False if the thread cannot be looked at.
bool is_doomed(pid_t thread);

// The same, from the text of /proc/PID/status.
bool status_shows_doom(std::string_view status);

}  // namespace covol::fuse
