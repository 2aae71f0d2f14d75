// Calls of the peer API that have one request and one response. Only for the .cpp files of `rpc`,
// and for one loop.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "rpc/call_queue.h"
#include "rpc/client/calls.h"
#include "runtime/sync.h"

namespace covol::rpc {

// Metadata of calls between nodes.
inline constexpr const char* kProtocolKey = "covol-protocol";

inline constexpr int kMaxPeerMessageBytes = 64 * kMiB;

std::string path_of(std::string_view method);
void state_protocol(grpc::ClientContext& context);

struct Request {
  std::string method;
  std::string body;  // Serialised, like the reply's.
};

struct Reply {
  CallOutcome outcome;
  std::string body;
  bool broken = false;   // The connection failed, or could not be made.
  bool refused = false;  // The host is up, and nothing listens at the address.

  static Reply unanswered(std::string why);
  // Of one that failed.
  [[nodiscard]] const std::string& why() const { return outcome.status.error().message; }
};

// Starts at once. Destroying it cancels it.
class UnaryCall {
 public:
  // Notifies `changed` when the reply is there.
  UnaryCall(CallQueue& calls, const std::shared_ptr<grpc::Channel>& channel, const Request& request,
            Duration limit, std::shared_ptr<Condition> changed);
  UnaryCall(const UnaryCall&) = delete;
  UnaryCall& operator=(const UnaryCall&) = delete;
  ~UnaryCall();

  // Null until the call has ended.
  [[nodiscard]] const Reply* reply() const { return reply_->has_value() ? &**reply_ : nullptr; }

 private:
  struct Exchange;

  std::shared_ptr<Exchange> exchange_;
  std::shared_ptr<std::optional<Reply>> reply_;
};

struct Race {
  std::optional<Reply> answer;
  std::vector<Reply> failures;  // If there is no answer: one for each channel.
};

// Makes the call on each channel in turn, until one is answered. A slow one goes on while the next
// is tried, so the call must be safe to repeat.
Task<Race> race(Loop& loop, CallQueue& calls, std::vector<std::shared_ptr<grpc::Channel>> channels,
                Request request, Duration limit);

// "at ADDRESS (why) or at ..."
Reply unanswered_at(const std::vector<std::string>& addresses, const std::vector<Reply>& failures);

}  // namespace covol::rpc
