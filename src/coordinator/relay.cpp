#include "coordinator/relay.h"

#include "base/codec.h"
#include "format/layout.h"

namespace covol {
namespace {

constexpr std::size_t kMaxStreamsPerNode = 4 * kLanes;

Error malformed() { return {Errc::kProtocol, "a node sent a malformed request for forwarding"}; }

}  // namespace

void Relay::accept(NodeId node, std::unique_ptr<Channel> channel) {
  if (!term_.lease().standing().ok() || raw(node) >= kMaxNodes) return;
  std::list<Stream>& streams = senders_[node].streams;
  if (streams.size() >= kMaxStreamsPerNode) return;
  gate_.spawn(listen(node, streams.emplace_back(std::move(channel))));
}

Task<> Relay::run() {
  co_await term_.lease().wait_until_ended();
  for (const auto& [node, sender] : senders_) {
    for (const Stream& stream : sender.streams) stream->close();
  }
  co_await gate_.drain();
}

Task<> Relay::listen(NodeId node, Stream stream) {
  Sender& sender = senders_[node];
  for (;;) {
    std::optional<Bytes> frame = co_await stream->receive();
    std::optional<fwd::Request> request = frame ? decode<fwd::Request>(*frame) : std::nullopt;
    if (!frame || !request || sender.requests >= fwd::kMaxRequests) break;
    const bool attaches = std::holds_alternative<fwd::Attach>(request->operation);
    if (!attaches && (request->ticket != sender.ticket || sender.ticket == 0)) break;
    gate_.spawn(serve(node, stream, std::move(*request), std::move(*frame)));
  }
  stream->close();
  sender.streams.remove(stream);
}

Task<> Relay::serve(NodeId node, Stream stream, fwd::Request request,
                    [[maybe_unused]] Bytes frame) {
  ++senders_[node].requests;
  Result<Bytes> result = Bytes{};
  if (std::holds_alternative<fwd::Attach>(request.operation)) {
    result = co_await attach(node, stream);
  } else if (const auto* wanted = std::get_if<fwd::Read>(&request.operation)) {
    result = co_await read(*wanted);
  } else {
    const Status changed = co_await change(node, request.operation);
    if (!changed.ok()) result = changed.error();
  }
  --senders_[node].requests;

  // What fails with this node's own connection is in doubt, and must get no answer.
  if (!term_.lease().standing().ok() || result.is(Errc::kUnreachable) ||
      result.is(Errc::kStopped)) {
    stream->close();
    co_return;
  }
  fwd::Reply reply{.id = request.id, .cache_losses = lun_.cache_losses()};
  if (result.ok()) {
    reply.data.pieces.front() = *result;
  } else {
    reply.error = result.error();
  }
  stream->send(encode(reply));
}

Task<Result<Bytes>> Relay::attach(NodeId node, Stream stream) {
  Sender& sender = senders_[node];
  for (const Stream& other : sender.streams) {
    if (other != stream) other->close();
  }
  const fwd::Attached attached{term_.roster().epoch, loop().random() | 1, lun_.info()};
  sender.ticket = attached.ticket;
  const Status finished = co_await term_.finish_forwarding(node);
  if (!finished.ok()) co_return finished.error();
  co_return encode(attached);
}

bool Relay::fits(DiskOffset offset, std::size_t length_bytes) const {
  const LunInfo& info = lun_.info();
  return length_bytes <= fwd::kMaxTransferBytes && raw(offset) <= info.size_bytes - length_bytes &&
         raw(offset) % info.sector_bytes == 0 && length_bytes % info.sector_bytes == 0;
}

// The volume may have grown while this node was no member. A write cannot wait here for the new
// size, where an Attach would not wait for it in turn, so its sender must send it again.
Task<Error> Relay::refuse(DiskOffset offset, std::size_t length_bytes) {
  const Result<std::uint64_t> measured = co_await lun_.measure();
  if (measured.ok() && !fits(offset, length_bytes)) co_return malformed();
  co_return Error{Errc::kConflict, "the coordinator did not know the LUN's size"};
}

Task<Result<Bytes>> Relay::read(fwd::Read request) {
  if (!fits(request.offset, request.length_bytes)) {
    const Error refusal = co_await refuse(request.offset, request.length_bytes);
    co_return refusal;
  }
  Bytes data(request.length_bytes);
  Task<Status> reading =
      request.urgent ? lun_.read_urgently(request.offset, data) : lun_.read(request.offset, data);
  const Status read = co_await reading;
  if (!read.ok()) co_return read.error();
  co_return data;
}

Task<Status> Relay::change(NodeId node, const fwd::Operation& operation) {
  if (const auto* write = std::get_if<fwd::Write>(&operation)) {
    const ByteView data = write->data.pieces.front();
    if (write->offset < offset_of_block(layout::kFirstBlock)) co_return malformed();
    if (!fits(write->offset, data.size())) {
      const Error refusal = co_await refuse(write->offset, data.size());
      co_return refusal;
    }
    co_return co_await term_.forward(node, write->incarnation, write->offset, data);
  }
  if (const auto* beat = std::get_if<fwd::Beat>(&operation)) {
    if (beat->slot.size() != kBlockBytes) co_return malformed();
    co_return co_await lun_.write_heartbeat(layout::heartbeat_of(node), beat->slot);
  }
  if (const auto* fence = std::get_if<fwd::Fence>(&operation)) {
    if (node == term_.heartbeat().self()) co_return malformed();
    co_return co_await term_.fence(node, fence->writes_in_doubt);
  }
  co_return co_await lun_.flush();
}

}  // namespace covol
