#include "rpc/stream.h"

#include "net/tcp.h"
#include "rpc/socket_channel.h"

namespace covol::rpc {
namespace {

constexpr std::size_t kSocketBufferBytes = 128 * kKiB;
// Pulses are small, and pass a network that drops large packets.
constexpr Duration kStallLimit = std::chrono::seconds(9);

// Ends a stream whose channel is never made.
class Unclaimed {
 public:
  explicit Unclaimed(std::shared_ptr<Stream> stream) : stream_(std::move(stream)) {}
  Unclaimed(const Unclaimed&) = delete;
  Unclaimed& operator=(const Unclaimed&) = delete;
  ~Unclaimed() {
    if (stream_) stream_->end();
  }

  std::shared_ptr<Stream> claim() { return std::move(stream_); }

 private:
  std::shared_ptr<Stream> stream_;
};

}  // namespace

std::shared_ptr<net::Socket> make_stream_socket(UniqueFd socket) {
  net::limit_stalls(socket.get(), kStallLimit);
  return std::make_shared<net::Socket>(std::move(socket), kSocketBufferBytes);
}

IncomingChannel Stream::channel() {
  return [held = std::make_shared<Unclaimed>(shared_from_this())](EventLoop& loop) {
    return make_socket_channel(loop, held->claim());
  };
}

bool Stream::use(std::shared_ptr<net::Socket> socket) {
  const std::scoped_lock lock(mutex_);
  if (!ended_) socket_ = std::move(socket);
  return !ended_;
}

void Stream::begin() {
  const std::scoped_lock lock(mutex_);
  begun_ = true;
  if (changed_) changed_();
}

void Stream::end() {
  const std::scoped_lock lock(mutex_);
  ended_ = true;
  if (socket_) std::exchange(socket_, nullptr)->cut();
  if (changed_) std::exchange(changed_, nullptr)();
}

std::shared_ptr<net::Socket> Stream::socket() {
  const std::scoped_lock lock(mutex_);
  return begun_ ? socket_ : nullptr;
}

void Stream::report_to(std::function<void()> changed) {
  const std::scoped_lock lock(mutex_);
  if (!ended_) changed_ = std::move(changed);
}

}  // namespace covol::rpc
