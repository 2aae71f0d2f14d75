// What the layers above a LUN read and write. Offsets and lengths are whole sectors, and buffers
// must live until the call ends.
#pragma once

#include "base/result.h"
#include "base/types.h"
#include "runtime/task.h"

namespace covol {

class DiskReader {
 public:
  virtual ~DiskReader() = default;

  virtual Task<Status> read(DiskOffset offset, ByteSpan data) = 0;
};

class Disk : public DiskReader {
 public:
  // Not durable before flush(). After a failure each sector may be old or new.
  virtual Task<Status> write(DiskOffset offset, ByteView data) = 0;
  // On success, every write through this object that ended before the call survives a power cut.
  virtual Task<Status> flush() = 0;
};

}  // namespace covol
