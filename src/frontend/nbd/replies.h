// The replies of the transmission phase. Each is one message, or one chunk.
#pragma once

#include <vector>

#include "frontend/nbd/requests.h"

namespace covol::nbd {

// Of one block status reply. The client asks again for the rest.
inline constexpr std::size_t kMaxDescriptors = 4096;

struct Reply {
  Bytes head;
  Payload data;  // Follows the head.

  [[nodiscard]] std::size_t size_bytes() const { return head.size() + data.bytes().size(); }
};

Failure failure_of(const Error& error);

Reply reply_done(const Request& request);
Reply reply_failure(const Request& request, const Terms& terms, const Failure& failure);
Reply reply_data(const Request& request, const Terms& terms, Payload data);
// The stretches are not empty, and lie within the request.
Reply reply_allocation(const Request& request, const std::vector<Stretch>& stretches);

}  // namespace covol::nbd
