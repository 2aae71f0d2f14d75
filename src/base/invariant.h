// Assertions on our own logic. They stay on in release builds, because a confused node must stop
// writing to a shared disk. Bad bytes from a disk, a peer or a user are errors, never invariants.
#pragma once

namespace covol {

[[noreturn]] void invariant_failed(const char* condition, const char* file, int line);

}  // namespace covol

#define INVARIANT(condition) \
  ((condition) ? static_cast<void>(0) : ::covol::invariant_failed(#condition, __FILE__, __LINE__))
