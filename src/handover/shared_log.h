// A LastingLog in a memory file. The file has two halves, of which one word says which is in use,
// and how far.
#pragma once

#include <memory>

#include "platform/files.h"
#include "runtime/lasting_log.h"

namespace covol::handover {

// Only the pages that are in use take memory.
inline constexpr std::size_t kMaxLogBytes = 512 * kMiB;

Result<UniqueFd> make_log_file(std::size_t capacity_bytes = kMaxLogBytes);
Result<std::unique_ptr<LastingLog>> open_log(const UniqueFd& file);

}  // namespace covol::handover
