#include "rpc/stream.h"

#include "security/secrets.h"

namespace covol::rpc {
namespace {

// What a frame costs in a message besides its bytes, at most.
constexpr std::size_t kFrameOverheadBytes = 8;

}  // namespace

// Closes the stream when the volume's side lets go of it.
class Stream::Owner {
 public:
  explicit Owner(std::shared_ptr<Stream> stream) : stream_(std::move(stream)) {}
  Owner(const Owner&) = delete;
  Owner& operator=(const Owner&) = delete;
  ~Owner() {
    if (stream_) stream_->close();
  }

  std::shared_ptr<Stream> release() { return std::move(stream_); }

 private:
  std::shared_ptr<Stream> stream_;
};

class Stream::BoundChannel final : public Channel {
 public:
  BoundChannel(std::shared_ptr<Stream> stream, Loop& loop)
      : stream_(std::move(stream)), loop_(loop) {}
  ~BoundChannel() override { stream_->close(); }

  void send(Bytes frame) override { stream_->send(std::move(frame)); }
  Task<std::optional<Bytes>> receive() override { return Stream::receive(stream_, loop_); }
  void close() override { stream_->close(); }

 private:
  std::shared_ptr<Stream> stream_;
  Loop& loop_;
};

IncomingChannel Stream::channel() {
  return [owner = std::make_shared<Owner>(shared_from_this())](Loop& loop) {
    return std::make_unique<BoundChannel>(owner->release(), loop);
  };
}

bool Stream::use(std::shared_ptr<Wire> wire) {
  const std::scoped_lock lock(mutex_);
  if (!ended_) wire_ = std::move(wire);
  return !ended_;
}

void Stream::begin() {
  const std::scoped_lock lock(mutex_);
  if (ended_) return;
  may_write_ = true;
  read_next();
  write_next();
}

void Stream::end() {
  const std::scoped_lock lock(mutex_);
  end_locked();
}

void Stream::close() {
  const std::scoped_lock lock(mutex_);
  received_.clear();
  end_locked();
}

void Stream::end_locked() {
  ended_ = true;
  unsent_.clear();
  if (wire_) std::exchange(wire_, nullptr)->cancel();
  wake_reader();
}

void Stream::wake_reader() {
  if (wake_) std::exchange(wake_, nullptr)();
}

void Stream::send(Bytes frame) {
  const std::scoped_lock lock(mutex_);
  if (ended_) return;
  unsent_.push_back(std::move(frame));
  write_next();
}

void Stream::write_next() {
  if (!may_write_ || unsent_.empty()) return;
  peer::v1::Frames batch;
  std::size_t batch_bytes = 0;
  for (; !unsent_.empty(); unsent_.pop_front()) {
    batch_bytes += unsent_.front().size() + kFrameOverheadBytes;
    if (batch.frames_size() > 0 && batch_bytes > kBatchBytes) break;
    batch.add_frames(std::string(text_of(unsent_.front())));
  }
  may_write_ = false;
  // The handler keeps the wire alive.
  wire_->write(batch, queue_.then([self = shared_from_this(), wire = wire_](bool ok) {
    self->on_written(ok);
  }));
}

// After a failed write, the read under way ends the stream, once it has delivered what is left.
void Stream::on_written(bool ok) {
  const std::scoped_lock lock(mutex_);
  may_write_ = ok;
  write_next();
}

void Stream::read_next() {
  wire_->read(reading_, queue_.then([self = shared_from_this(), wire = wire_](bool ok) {
    self->on_read(ok);
  }));
}

void Stream::on_read(bool ok) {
  const std::scoped_lock lock(mutex_);
  if (!ok || ended_) {
    end_locked();
    return;
  }
  for (const std::string& frame : reading_.frames()) {
    const ByteView bytes = bytes_of(frame);
    received_.emplace_back(bytes.begin(), bytes.end());
  }
  reading_ = {};
  wake_reader();
  read_next();
}

std::optional<Future<bool>> Stream::next_change(Loop& loop) {
  const std::scoped_lock lock(mutex_);
  if (ended_ || !received_.empty()) return std::nullopt;
  const Future<bool> woken(loop);
  wake_ = [&loop, woken] { loop.post([woken] { woken.set(true); }); };
  return woken;
}

std::optional<Bytes> Stream::take_frame() {
  const std::scoped_lock lock(mutex_);
  if (received_.empty()) return std::nullopt;
  Bytes frame = std::move(received_.front());
  received_.pop_front();
  return frame;
}

Task<std::optional<Bytes>> Stream::receive(std::shared_ptr<Stream> stream, Loop& loop) {
  while (const std::optional<Future<bool>> change = stream->next_change(loop)) {
    co_await change->get();
  }
  co_return stream->take_frame();
}

}  // namespace covol::rpc
