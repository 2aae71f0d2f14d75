// The requests that have been read from the kernel and not answered, as they were read. A successor
// must answer them, and only kernels from 6.9 on can send them again.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "client/client.h"

namespace covol::fuse {

// The same if the kernel sends the request again.
CallId call_of(ByteView request);

class Unanswered {
 public:
  // A write is not copied, and must stay where it is until it is answered.
  void add(ByteView request);
  // Returns its call.
  CallId remove(std::uint64_t unique);

  [[nodiscard]] std::set<CallId> calls() const;
  // Oldest first, each followed by the interrupt that it has had.
  [[nodiscard]] std::vector<Bytes> all() const;

 private:
  struct Request {
    ByteView bytes;
    Bytes copy;
    Bytes interrupt;
  };

  std::map<CallId, Request> requests_;
};

}  // namespace covol::fuse
