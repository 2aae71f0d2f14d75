#include "frontend/vhost/channel.h"

#include <fcntl.h>
#include <poll.h>

#include <cerrno>

#include "platform/passing.h"

namespace covol::vhost {
namespace {

constexpr std::size_t kMaxPayloadBytes = 4 * kKiB;

Error ended() { return {Errc::kStopped, "the connection has ended"}; }

}  // namespace

Message Message::copy() const {
  Message other{header, payload, {}};
  for (const UniqueFd& file : files)
    other.files.emplace_back(::fcntl(file.get(), F_DUPFD_CLOEXEC, 0));
  return other;
}

Task<Status> Channel::fill(ByteSpan buffer, std::vector<UniqueFd>& files) {
  while (!buffer.empty()) {
    if (cut_) co_return ended();
    const Received received = receive_with_files(socket_.get(), buffer, kMaxRegions, files);
    if (received.count < 0 && (errno == EAGAIN || errno == EINTR)) {
      watch_->when_readable([this] { readable_.notify_all(); });
      co_await readable_.wait();
      continue;
    }
    if (received.count <= 0) co_return ended();
    mid_message_ = true;
    if (received.lost_files || files.size() > kMaxRegions) {
      co_return Error{Errc::kProtocol, "a message has too many descriptors"};
    }
    buffer = buffer.subspan(received.count);
  }
  co_return Status{};
}

Task<Result<Message>> Channel::receive() {
  co_await yield(readable_.loop());
  Message message;
  const ByteSpan header = std::as_writable_bytes(std::span(&message.header, 1));
  Status filled = co_await fill(header, message.files);
  if (!filled.ok()) co_return filled.error();
  if ((message.header.flags & Header::kVersionMask) != Header::kVersion ||
      message.header.payload_bytes > kMaxPayloadBytes) {
    co_return Error{Errc::kProtocol, "it does not speak vhost-user"};
  }
  message.payload.resize(message.header.payload_bytes);
  filled = co_await fill(message.payload, message.files);
  if (!filled.ok()) co_return filled.error();
  mid_message_ = false;
  co_return std::move(message);
}

void Channel::reply(Request request, ByteView payload, int file) {
  if (silent_) return;
  const Header header{request, Header::kVersion | Header::kIsReply,
                      static_cast<std::uint32_t>(payload.size())};
  const std::array<ByteView, 2> parts = {std::as_bytes(std::span(&header, 1)), payload};
  const std::ptrdiff_t count = send_with_files(socket_.get(), parts, {&file, file >= 0 ? 1U : 0U});
  if (std::cmp_not_equal(count, sizeof header + payload.size())) cut();
}

void Channel::fall_silent() {
  silent_ = true;
  cut();
}

void Channel::cut() {
  cut_ = true;
  readable_.notify_all();
}

bool Channel::is_broken() const {
  pollfd state{.fd = socket_.get(), .events = POLLRDHUP};
  return cut_ || ::poll(&state, 1, 0) > 0;
}

}  // namespace covol::vhost
