#include "route/conduit.h"

#include <algorithm>

#include "base/codec.h"
#include "lun/split.h"

namespace covol {
namespace {

constexpr Duration kAttachLimit = std::chrono::seconds(2);
constexpr std::size_t kRunBytes = 256 * kKiB;

Error ended() { return {Errc::kConflict, "the connection to the coordinator has ended"}; }

Result<Bytes> deliver(const fwd::Reply& reply, Scatter into) {
  if (reply.error) return *reply.error;
  const ByteView data = reply.data.pieces.front();
  if (into.empty()) return Bytes(data.begin(), data.end());
  if (data.size() != into.size())
    return Error{Errc::kProtocol, "the coordinator sent a malformed reply"};
  into.assign(data);
  return Bytes();
}

}  // namespace

std::optional<Candidacy> find_forwarder(const std::vector<Candidacy>& answers) {
  const auto best = std::ranges::max_element(answers, {}, &Candidacy::epoch);
  if (best == answers.end() || !best->forwards) return std::nullopt;
  return *best;
}

Task<bool> Conduit::open(Peers& peers, NodeId coordinator) {
  add_stream(peers, coordinator, Lane::kHeartbeats);
  const Future<Result<Bytes>> answer = send(streams_.front(), fwd::Attach{});
  const std::optional<Result<Bytes>> reply = co_await answer.get_within(kAttachLimit);
  const auto attached = reply && reply->ok() ? decode<fwd::Attached>(**reply) : std::nullopt;
  if (!attached || closed_ || attached->lun.sector_bytes == 0) {
    close();
    co_return false;
  }
  attached_ = *attached;
  first_losses_ = latest_losses_;
  for (std::size_t lane = raw(Lane::kFirstData); lane < kLanes && !closed_; ++lane) {
    add_stream(peers, coordinator, static_cast<Lane>(lane));
  }
  co_return is_open();
}

void Conduit::add_stream(Peers& peers, NodeId coordinator, Lane lane) {
  streams_.push_back({peers.dial(coordinator, lane)});
  readers_.spawn(take_replies(*streams_.back().channel));
}

void Conduit::close() {
  closed_ = true;
  for (const Stream& stream : streams_) stream.channel->close();
  for (const auto& [id, pending] : std::exchange(pending_, {})) pending.reply.set(ended());
}

Task<> Conduit::take_replies(Channel& channel) {
  while (!closed_) {
    const std::optional<Bytes> frame = co_await channel.receive();
    std::optional<fwd::Reply> reply = frame ? decode<fwd::Reply>(*frame) : std::nullopt;
    if (!reply) break;
    const auto entry = pending_.extract(reply->id);
    if (!entry) break;
    const Pending& pending = entry.mapped();
    latest_losses_ = std::max(latest_losses_, reply->cache_losses);
    if (attached_.ticket == 0) first_losses_ = latest_losses_;
    --pending.stream->load;
    if (pending.is_write) --unanswered_writes_;
    pending.reply.set(deliver(*reply, pending.into));
  }
  close();
}

// Small requests take a stream in runs, so that they travel together.
Conduit::Stream& Conduit::stream_for(std::size_t bytes) {
  if (closed_) return streams_.front();
  if (run_ == nullptr || run_bytes_ >= kRunBytes) {
    run_ = nullptr;
    run_bytes_ = 0;
    ++next_stream_;
    for (std::size_t step = 0; step < kDataLanes; ++step) {
      Stream& stream = streams_[1 + (next_stream_ + step) % kDataLanes];
      if (run_ == nullptr || stream.load < run_->load) run_ = &stream;
    }
  }
  run_bytes_ += bytes;
  return *run_;
}

Future<Result<Bytes>> Conduit::send(Stream& stream, fwd::Operation operation, Scatter into) {
  Future<Result<Bytes>> reply(loop_);
  if (closed_) {
    reply.set(ended());
    return reply;
  }
  const bool is_write = std::holds_alternative<fwd::Write>(operation);
  if (is_write) ++unanswered_writes_;
  ++stream.load;
  pending_.emplace(++last_request_, Pending{reply, &stream, is_write, into});
  stream.channel->send(encode(fwd::Request{last_request_, attached_.ticket, std::move(operation)}));
  return reply;
}

Task<Status> Conduit::ask(Stream& stream, fwd::Operation operation) {
  const Future<Result<Bytes>> answer = send(stream, std::move(operation));
  const Result<Bytes> reply = co_await answer.get();
  co_return status_of(reply);
}

Task<Status> Conduit::read_piece(DiskOffset offset, Scatter data, bool urgent) {
  Window::Slot slot(window_, data.size());
  if (!urgent) co_await slot;
  const fwd::Read request{offset, static_cast<std::uint32_t>(data.size()), urgent};
  const Future<Result<Bytes>> answer =
      send(urgent ? streams_.front() : stream_for(data.size()), request, data);
  const Result<Bytes> reply = co_await answer.get();
  co_return status_of(reply);
}

Task<Status> Conduit::read(DiskOffset offset, Scatter data, bool urgent) {
  std::vector<Task<Status>> pieces;
  for (std::size_t at = 0; at < data.size(); at += fwd::kMaxTransferBytes) {
    const Scatter piece = data.subspan(at, std::min(fwd::kMaxTransferBytes, data.size() - at));
    pieces.push_back(read_piece(offset + at, piece, urgent));
  }
  return run_all(loop_, std::move(pieces));
}

Task<Status> Conduit::write_piece(Incarnation incarnation, DiskOffset offset,
                                  std::vector<ByteView> parts, const WriteGuard& guard) {
  Window::Slot slot(window_, total_bytes(parts));
  co_await slot;
  if (!guard.is_open()) co_return Error{Errc::kConflict, "the lease has lapsed"};
  fwd::Write request{incarnation, offset};
  Stream& stream = stream_for(total_bytes(parts));
  request.data.pieces = std::move(parts);
  Task<Status> writing = ask(stream, std::move(request));
  co_return co_await writing;
}

Task<Status> Conduit::write(Incarnation incarnation, DiskOffset offset,
                            std::span<const ByteView> parts, WriteGuard& guard) {
  Status open = co_await guard.wait_until_open();
  if (!open.ok()) co_return open;
  std::vector<Task<Status>> pieces;
  for (std::vector<ByteView>& piece :
       split_write(parts, info().sector_bytes, fwd::kMaxTransferBytes)) {
    const DiskOffset at = std::exchange(offset, offset + total_bytes(piece));
    pieces.push_back(write_piece(incarnation, at, std::move(piece), guard));
  }
  co_return co_await run_all(loop_, std::move(pieces));
}

Task<Status> Conduit::flush() {
  Window::Slot slot(window_, 0);
  co_await slot;
  Task<Status> flushing = ask(stream_for(0), fwd::Flush{});
  co_return co_await flushing;
}

Task<Status> Conduit::write_heartbeat(ByteView slot) {
  return ask(streams_.front(), fwd::Beat{Bytes(slot.begin(), slot.end())});
}

Task<Status> Conduit::fence(bool writes_in_doubt) {
  return ask(streams_.front(), fwd::Fence{writes_in_doubt});
}

}  // namespace covol
