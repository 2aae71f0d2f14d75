#pragma once

#include "client/file.h"

namespace covol {

// The requests, at least one, that make the file's present state durable. A crash between any two
// leaves a sound file.
std::vector<op::Commit> plan_commit(const File& file);

}  // namespace covol
