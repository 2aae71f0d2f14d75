// Cuts a write into pieces that one command each can carry.
#pragma once

#include <span>
#include <vector>

#include "base/types.h"

namespace covol {

inline constexpr std::size_t kMaxPartsPerCommand = 1024;  // What writev() takes.

std::size_t total_bytes(std::span<const ByteView> parts);

// Each piece is whole sectors. No sector may be spread over more than kMaxPartsPerCommand parts.
std::vector<std::vector<ByteView>> split_write(std::span<const ByteView> parts,
                                               std::size_t sector_bytes, std::size_t max_bytes);

}  // namespace covol
