// What the daemon's gRPC servers have in common. Only for the .cpp files of `rpc`.
#pragma once

#include <grpcpp/server_builder.h>
#include <grpcpp/server_context.h>

#include <memory>

#include "base/result.h"
#include "base/types.h"
#include "runtime/inbox.h"

namespace covol::rpc {

// Of an administrator, or of a node that wants to join.
inline constexpr std::size_t kMaxRequestBytes = 64 * kKiB;

// gRPC has one limit for all of a server's methods, which must suit the largest.
Status check_request_size(std::size_t size_bytes, std::size_t limit_bytes);

// A builder for a server with reflection and the health service, which lets its callers ping it.
std::unique_ptr<grpc::ServerBuilder> make_server_builder();
// Gives the calls under way a moment, cancels them, and waits for their handlers.
void shut_down(grpc::Server& server);

grpc::Status fail(grpc::ServerContext& context, const Error& error);

// Blocks a server's thread until the task has run on the inbox's loop.
template <typename R>
R await_result(Inbox& inbox, Task<R> task, Duration limit) {
  std::optional<R> result = inbox.block_on(std::move(task), limit);
  if (result) return std::move(*result);
  return Error{Errc::kTimedOut,
               "this is taking too long, and goes on in the background; see covold's log"};
}

}  // namespace covol::rpc
