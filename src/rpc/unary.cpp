#include "rpc/unary.h"

#include <fmt/format.h>
#include <grpcpp/generic/generic_stub.h>

#include <algorithm>
#include <deque>

#include "protocol/peers.h"

namespace covol::rpc {
namespace {

constexpr Duration kLongestHeadStart = std::chrono::seconds(1);

std::string text_in(const grpc::ByteBuffer& buffer) {
  grpc::Slice whole;
  if (!buffer.DumpToSingleSlice(&whole).ok()) return {};
  return {whole.begin(), whole.end()};
}

}  // namespace

std::string path_of(std::string_view method) {
  return fmt::format("/covol.peer.v1.Peer/{}", method);
}

void state_protocol(grpc::ClientContext& context) {
  context.AddMetadata(kProtocolKey, std::to_string(kProtocolVersion));
}

Reply Reply::unanswered(std::string why) {
  return {{Error{Errc::kUnreachable, std::move(why)}, false}};
}

struct UnaryCall::Exchange {
  [[nodiscard]] Reply reply() const {
    Reply reply{outcome_of(status, context), text_in(response)};
    // A server that is shutting down cancels its calls.
    const grpc::StatusCode code = status.error_code();
    reply.broken =
        !reply.outcome.answered && (code == grpc::UNAVAILABLE || code == grpc::CANCELLED);
    reply.refused = reply.broken && reply.why() == kConnectionRefused;
    return reply;
  }

  std::string path;
  grpc::ClientContext context;
  std::unique_ptr<grpc::GenericClientAsyncResponseReader> call;
  grpc::ByteBuffer response;
  grpc::Status status;
};

UnaryCall::UnaryCall(CallQueue& calls, const std::shared_ptr<grpc::Channel>& channel,
                     const Request& request, Duration limit, std::shared_ptr<Condition> changed)
    : exchange_(std::make_shared<Exchange>()), reply_(std::make_shared<std::optional<Reply>>()) {
  Exchange& it = *exchange_;
  it.path = path_of(request.method);
  state_protocol(it.context);
  set_limit(it.context, limit);
  const grpc::Slice body(request.body);
  grpc::GenericStub stub(channel);
  it.call = stub.PrepareUnaryCall(&it.context, it.path, {&body, 1}, &calls.queue());
  it.call->StartCall();
  auto deliver = [exchange = exchange_, slot = reply_, changed = std::move(changed)](bool) {
    changed->loop().post([reply = exchange->reply(), slot, changed] {
      *slot = reply;
      changed->notify_all();
    });
  };
  it.call->Finish(&it.response, &it.status, calls.then(std::move(deliver)));
}

UnaryCall::~UnaryCall() {
  if (reply() == nullptr) exchange_->context.TryCancel();
}

Task<Race> race(Loop& loop, CallQueue& calls, std::vector<std::shared_ptr<grpc::Channel>> channels,
                Request request, Duration limit) {
  const auto changed = std::make_shared<Condition>(loop);
  const TimePoint deadline = loop.now() + limit;
  TimePoint next_start = loop.now();
  std::deque<UnaryCall> started;
  while (true) {
    bool running = false;
    for (const UnaryCall& call : started) {
      const Reply* reply = call.reply();
      if (reply != nullptr && reply->outcome.answered) co_return Race{*reply, {}};
      running = running || reply == nullptr;
    }
    const TimePoint now = loop.now();
    const auto untried = std::ssize(channels) - std::ssize(started);
    if (now >= deadline || (!running && untried == 0)) break;
    if (untried > 0 && (now >= next_start || started.back().reply() != nullptr)) {
      next_start = now + std::min<Duration>((deadline - now) / untried, kLongestHeadStart);
      started.emplace_back(calls, channels[started.size()], request, deadline - now, changed);
    } else {
      const TimePoint until = untried > 0 ? next_start : deadline;
      co_await changed->wait_for(until - now);
    }
  }
  Race lost{std::nullopt, std::vector(channels.size(), Reply::unanswered(kNoAnswer))};
  for (std::size_t index = 0; index < started.size(); ++index) {
    if (const Reply* reply = started[index].reply()) lost.failures[index] = *reply;
  }
  co_return lost;
}

Reply unanswered_at(const std::vector<std::string>& addresses, const std::vector<Reply>& failures) {
  if (addresses.empty()) return Reply::unanswered("(it has no known address)");
  std::vector<std::string> parts;
  parts.reserve(addresses.size());
  for (std::size_t index = 0; index < addresses.size(); ++index) {
    parts.push_back(fmt::format("at {} ({})", addresses[index], failures[index].why()));
  }
  return Reply::unanswered(fmt::format("{}", fmt::join(parts, " or ")));
}

}  // namespace covol::rpc
