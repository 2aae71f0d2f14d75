#include "base/invariant.h"

#include <cstdlib>

#include "base/log.h"

namespace covol {

void invariant_failed(const char* condition, const char* file, int line) {
  log::error("{}:{}: invariant broken: {}", file, line, condition);
  std::abort();
}

}  // namespace covol
