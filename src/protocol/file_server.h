// How the coordinator passes redirected file I/O to the client on its own node.
#pragma once

#include <functional>

#include "base/result.h"
#include "protocol/operations.h"
#include "runtime/sync.h"

namespace covol {

// Whose work it is. The work may outlive the term in which it was asked for.
struct Errand {
  op::Receipt receipt;  // But for the offset.
  Epoch epoch{};
  std::function<bool()> stream_stands;

  // False once the sender may have sent the request again. Ask under the grant, just before a
  // change begins: any second copy must then wait for the first.
  [[nodiscard]] bool is_wanted(Epoch of_grant) const {
    return of_grant == epoch && stream_stands();
  }
};

class FileServer {
 public:
  virtual ~FileServer() = default;

  // Sets `response` to the work's encoded Response. With kStopped or kOutcomeUnknown, the sender
  // should ask again.
  virtual void start(op::FileWork work, Errand errand, Future<Result<Bytes>> response) = 0;
};

}  // namespace covol
