#include "frontend/nbd/transmission.h"

#include <array>

#include "base/log.h"

namespace covol::nbd {
namespace {

using Needs = net::Progress::Needs;

// While it is not reading, this is how a connection notices that its client has gone, or that other
// connections have made room.
constexpr Duration kHangUpInterval = std::chrono::milliseconds(50);

}  // namespace

Transmission::Transmission(EventLoop& loop, net::Socket& stream, net::Readiness& readiness,
                           AttachedDisk& disk, ByteBudget& budget, KeptTransmission start)
    : loop_(loop),
      stream_(stream),
      readiness_(readiness),
      disk_(disk),
      share_(budget),
      terms_(start.terms),
      export_name_(std::move(start.export_name)),
      inherited_input_(std::move(start.input)),
      unread_(inherited_input_),
      has_room_(loop),
      has_work_(loop),
      tasks_(loop) {
  if (start.output.empty()) return;
  ++requests_under_way_;
  queue({std::move(start.output), {}}, 0);
}

std::optional<KeptTransmission> Transmission::state() const {
  if (!receiving_ || broken_ || !parser_.fault().empty()) return std::nullopt;
  KeptTransmission kept{export_name_, terms_, {}, {}};
  for (const Request* request : serving_) put_request(kept.input, *request);
  parser_.put_rest(kept.input);
  put_field(kept.input, unread_);
  for (const Outgoing& next : outgoing_) {
    put_field(kept.output, ByteView(next.reply.head));
    put_field(kept.output, ByteView(next.reply.data.bytes()));
  }
  kept.output.erase(kept.output.begin(), kept.output.begin() + sent_bytes_);
  return kept;
}

Task<> Transmission::run() {
  tasks_.spawn(send());
  co_await receive();
  receiving_ = false;
  has_work_.notify_all();
  disk_.abandon();
  // A client that neither reads nor hangs up must not keep the export waiting.
  if (!signed_off_) stream_.cut();
  co_await tasks_.drain();
}

bool Transmission::find_room() {
  if (requests_under_way_ >= kMaxRequestsUnderWay || bytes_under_way_ >= kMaxBytesUnderWay) {
    return false;
  }
  const std::size_t upcoming_bytes = parser_.upcoming_bytes();
  if (upcoming_bytes == 0) return true;
  if (!share_.hold(bytes_under_way_ + upcoming_bytes)) return false;
  arriving_bytes_ = upcoming_bytes;
  return true;
}

Task<> Transmission::receive() {
  Needs needs = Needs::kNothing;
  while (!broken_) {
    if (!find_room()) {
      co_await has_room_.wait_for(kHangUpInterval);
      if (!find_room() && stream_.has_hung_up()) co_return;
    } else if (std::optional<Request> request = parser_.next()) {
      if (!start(std::move(*request))) co_return;
    } else if (!parser_.fault().empty()) {
      log::warning("export {}: dropping a client: {}", export_name_, parser_.fault());
      co_return;
    } else if (!unread_.empty()) {
      const ByteSpan room = parser_.room();
      const ByteView some = unread_.first(std::min(unread_.size(), room.size()));
      std::ranges::copy(some, room.begin());
      parser_.filled(some.size());
      unread_ = unread_.subspan(some.size());
      if (unread_.empty()) inherited_input_ = Bytes();
    } else {
      if (needs == Needs::kNothing) {
        co_await yield(loop_);
      } else {
        co_await readiness_.wait(needs);
      }
      const net::Progress progress = stream_.read(parser_.room());
      if (progress.needs == Needs::kEnded) co_return;
      parser_.filled(progress.count);
      needs = progress.needs;
    }
  }
}

bool Transmission::start(Request request) {
  if (request.command == Command::kDisconnect) {
    signed_off_ = true;
    disk_.sign_off();
    return false;
  }
  ++requests_under_way_;
  arriving_bytes_ = 0;
  if (const std::optional<Failure> failure = check(request, terms_)) {
    queue(reply_failure(request, terms_, *failure), 0);
    return true;
  }
  const std::size_t cost_bytes = request.data_bytes();
  bytes_under_way_ += cost_bytes;
  tasks_.spawn(serve(std::move(request), cost_bytes));
  return true;
}

Task<> Transmission::serve(Request request, std::size_t cost_bytes) {
  const auto entry = serving_.insert(serving_.end(), &request);
  Reply reply;
  if (request.command == Command::kRead) {
    Payload data(request.length_bytes);
    const Status read = co_await disk_.read(request.offset, data.bytes());
    reply = read.ok() ? reply_data(request, terms_, std::move(data))
                      : reply_error(request, read.error());
  } else if (request.command == Command::kBlockStatus) {
    const Result<std::vector<Stretch>> found = co_await disk_.stretches(request.bytes());
    reply = found.ok() ? reply_allocation(request, *found) : reply_error(request, found.error());
  } else {
    Task<Status> changing = change(request);
    Status done = co_await changing;
    const bool flushes = request.has(CommandFlag::kFua) && request.command != Command::kFlush;
    if (done.ok() && flushes) done = co_await disk_.flush();
    reply = done.ok() ? reply_done(request) : reply_error(request, done.error());
  }
  serving_.erase(entry);
  queue(std::move(reply), cost_bytes);
}

// Where fast zeroing is offered, all zeroing is fast, so that flag changes nothing.
Task<Status> Transmission::change(const Request& request) {
  if (request.command == Command::kWrite) {
    return disk_.write(request.offset, request.payload.bytes());
  }
  if (request.command == Command::kWriteZeroes) {
    const bool keeps = request.has(CommandFlag::kNoHole);
    return disk_.zero(request.bytes(), keeps ? Zeroing::kKeepAllocated : Zeroing::kMayFree);
  }
  if (request.command == Command::kTrim) return disk_.discard(request.bytes());
  INVARIANT(request.command == Command::kFlush);
  return disk_.flush();
}

Reply Transmission::reply_error(const Request& request, const Error& error) {
  if (receiving_ && !stream_.is_silent() && !std::exchange(error_logged_, true)) {
    log::warning("export {}: a client gets errors: {}", export_name_, error.message);
  }
  return reply_failure(request, terms_, failure_of(error));
}

// The sender runs after what is already queued on the loop, so replies leave many at a time.
void Transmission::queue(Reply reply, std::size_t cost_bytes) {
  outgoing_.push_back({std::move(reply), cost_bytes});
  has_work_.notify_all();
}

void Transmission::retire_first() {
  --requests_under_way_;
  bytes_under_way_ -= outgoing_.front().cost_bytes;
  outgoing_.pop_front();
  share_.hold(bytes_under_way_ + arriving_bytes_);
  has_room_.notify_all();
}

Task<> Transmission::send() {
  while (receiving_ || requests_under_way_ > 0) {
    if (outgoing_.empty()) {
      co_await has_work_.wait();
    } else if (broken_) {
      retire_first();
    } else if (const net::Progress progress = send_some(); progress.needs == Needs::kEnded) {
      broken_ = true;
      stream_.cut();
    } else if (progress.needs != Needs::kNothing) {
      co_await readiness_.wait(progress.needs);
    } else if (!outgoing_.empty()) {
      co_await yield(loop_);
    }
  }
}

net::Progress Transmission::send_some() {
  std::array<ByteView, net::Socket::kMaxPieces> pieces;
  std::size_t count = 0;
  std::size_t skip_bytes = sent_bytes_;
  for (auto next = outgoing_.begin(); next != outgoing_.end() && count + 2 <= pieces.size();
       ++next) {
    for (const ByteView part : {ByteView(next->reply.head), ByteView(next->reply.data.bytes())}) {
      const std::size_t skipped = std::min(skip_bytes, part.size());
      skip_bytes -= skipped;
      if (skipped < part.size()) pieces[count++] = part.subspan(skipped);
    }
  }
  const net::Progress progress = stream_.write(std::span(pieces).first(count));
  sent_bytes_ += progress.count;
  while (!outgoing_.empty() && sent_bytes_ >= outgoing_.front().reply.size_bytes()) {
    sent_bytes_ -= outgoing_.front().reply.size_bytes();
    retire_first();
  }
  return progress;
}

}  // namespace covol::nbd
