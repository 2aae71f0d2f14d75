#include "rpc/socket_channel.h"

#include "base/log.h"
#include "rpc/frames.h"
#include "runtime/sync.h"

namespace covol::rpc {
namespace {

using Needs = net::Progress::Needs;

// In each direction. Then the loop's other work gets a turn.
constexpr std::size_t kMaxBytesPerTurn = kMiB;
constexpr std::size_t kLeastCostBytes = 2 * kKiB;  // Of one read.

// Outlives its channel while a reader is waiting. After close() it holds nothing of the loop's.
class Wire : public std::enable_shared_from_this<Wire> {
 public:
  Wire(EventLoop& loop, std::shared_ptr<Stream> stream)
      : loop_(loop), stream_(std::move(stream)), changed_(loop) {}

  void start() {
    stream_->report_to([&loop = loop_, self = weak_from_this()] {
      loop.post([self] {
        if (const std::shared_ptr<Wire> wire = self.lock()) wire->follow_stream();
      });
    });
    follow_stream();
  }

  void send(Bytes frame) {
    if (stream_->has_ended()) return;
    unsent_.push(std::move(frame));
    if (unsent_.cost_bytes() > kMaxUnsentBytes) {
      log::warning("ending a stream to a node that has left {} MiB unread", kMaxUnsentBytes / kMiB);
      return close();
    }
    write_soon();
  }

  // Nothing is read while nobody asks, so TCP holds back the sender of a reader that is behind.
  static Task<std::optional<Bytes>> receive(std::shared_ptr<Wire> self) {
    Wire& it = *self;
    while (!it.stream_->has_ended()) {
      if (!it.socket_ || it.read_waits_) {
        co_await it.changed_.wait();
      } else if (it.read_in_turn_bytes_ >= kMaxBytesPerTurn) {
        it.read_in_turn_bytes_ = 0;
        co_await yield(it.loop_);
      } else if (std::optional<Bytes> frame = it.read_some()) {
        co_return frame;
      }
    }
    co_return std::nullopt;
  }

  // What the socket takes at once is not lost.
  void send_last() {
    if (socket_ && !write_waits_) write_some();
  }

  void close() {
    stream_->report_to(nullptr);
    stream_->end();
    watch_.reset();
    socket_.reset();
    unsent_ = {};
    changed_.notify_all();
  }

 private:
  void follow_stream() {
    if (stream_->has_ended()) return close();
    if (socket_) return;
    socket_ = stream_->socket();
    if (!socket_) return;
    watch_ = loop_.watch(socket_->fd());
    changed_.notify_all();
    write_soon();
  }

  std::optional<Bytes> read_some() {
    const net::Progress progress = socket_->read(reader_.room());
    read_in_turn_bytes_ += std::max(progress.count, kLeastCostBytes);
    std::optional<Bytes> frame = reader_.filled(progress.count);
    // With TLS 1.3, reading needs no writing.
    const bool may_go_on = progress.needs == Needs::kNothing || progress.needs == Needs::kReadable;
    if (!may_go_on || reader_.failed()) {
      close();
    } else if (progress.needs == Needs::kReadable || (frame && !socket_->has_buffered_input())) {
      read_waits_ = true;
      watch_->when_readable([this] {
        read_waits_ = false;
        read_in_turn_bytes_ = 0;
        changed_.notify_all();
      });
    }
    return frame;
  }

  // It runs after what is already queued on the loop, so frames leave many at a time.
  void write_soon() {
    if (!socket_ || std::exchange(write_posted_, true)) return;
    loop_.post([self = shared_from_this()] {
      self->write_posted_ = false;
      if (self->socket_ && !self->write_waits_) self->write_some();
    });
  }

  void write_some() {
    std::array<ByteView, net::Socket::kMaxPieces> pieces;
    Needs needs = Needs::kNothing;
    for (std::size_t turn_bytes = 0; needs == Needs::kNothing && !unsent_.empty();) {
      if (turn_bytes >= kMaxBytesPerTurn) {
        write_soon();
        break;
      }
      const net::Progress progress = socket_->write(unsent_.next(pieces));
      unsent_.sent(progress.count);
      turn_bytes += progress.count;
      needs = progress.needs;
    }
    if (needs == Needs::kNothing) needs = socket_->flush();
    if (needs == Needs::kNothing) return;
    if (needs != Needs::kWritable) return close();
    write_waits_ = true;
    watch_->when_writable([this] {
      write_waits_ = false;
      write_some();
    });
  }

  EventLoop& loop_;
  const std::shared_ptr<Stream> stream_;
  std::shared_ptr<net::Socket> socket_;  // From the stream's beginning to close().
  std::unique_ptr<FdWatch> watch_;
  Condition changed_;
  FrameReader reader_{kMaxFrameBytes};
  FrameWriter unsent_;
  std::size_t read_in_turn_bytes_ = 0;
  bool read_waits_ = false;
  bool write_waits_ = false;
  bool write_posted_ = false;
};

class SocketChannel final : public Channel {
 public:
  explicit SocketChannel(std::shared_ptr<Wire> wire) : wire_(std::move(wire)) { wire_->start(); }
  ~SocketChannel() override { close(); }

  void send(Bytes frame) override { wire_->send(std::move(frame)); }
  Task<std::optional<Bytes>> receive() override { return Wire::receive(wire_); }
  void close() override {
    wire_->send_last();
    wire_->close();
  }

 private:
  const std::shared_ptr<Wire> wire_;
};

}  // namespace

std::unique_ptr<Channel> make_socket_channel(EventLoop& loop, std::shared_ptr<Stream> stream) {
  return std::make_unique<SocketChannel>(std::make_shared<Wire>(loop, std::move(stream)));
}

}  // namespace covol::rpc
