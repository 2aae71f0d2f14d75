#include "platform/version.h"

namespace covol {

std::string_view program_version() { return COVOL_VERSION; }

}  // namespace covol
