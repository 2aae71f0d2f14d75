// Bytes in memory that outlives the process, but not the host. The process may die at any
// instruction: its successor finds each call done whole or not at all.
#pragma once

#include "base/types.h"

namespace covol {

class LastingLog {
 public:
  virtual ~LastingLog() = default;

  // Good until the next change. Empty also if the log has overflowed since the last replace().
  [[nodiscard]] virtual ByteView contents() const = 0;
  virtual void append(ByteView bytes) = 0;
  virtual void replace(ByteView bytes) = 0;
};

}  // namespace covol
