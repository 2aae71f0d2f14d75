// Memory for coroutine frames. A request passes through a dozen of them, most too large for the
// C library's cache, so each thread keeps some that it has used.
#pragma once

#include <cstddef>

namespace covol {

void* allocate_frame(std::size_t bytes);
// On any thread, with the size that was asked for.
void free_frame(void* frame, std::size_t bytes);

}  // namespace covol
