#include "rpc/stream.h"

#include "base/log.h"
#include "rpc/frames.h"

namespace covol::rpc {
namespace {

// What a frame costs besides its bytes, in a message or in memory, at most.
constexpr std::size_t kFrameOverheadBytes = 64;
static_assert(kBatchBytes / kFrameOverheadBytes <= kMaxFramesPerMessage);

std::size_t cost_of(const Bytes& frame) { return frame.size() + kFrameOverheadBytes; }

}  // namespace

void Stream::Backlog::push(Bytes frame) {
  size_bytes_ += cost_of(frame);
  frames_.push_back(std::move(frame));
}

Bytes Stream::Backlog::pop() {
  Bytes frame = std::move(frames_.front());
  frames_.pop_front();
  size_bytes_ -= cost_of(frame);
  return frame;
}

std::vector<Bytes> Stream::Backlog::pop_batch() {
  const std::size_t before_bytes = size_bytes_;
  std::vector<Bytes> batch;
  batch.push_back(pop());
  while (!empty() && before_bytes - size_bytes_ + cost_of(frames_.front()) <= kBatchBytes) {
    batch.push_back(pop());
  }
  return batch;
}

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
  std::unique_lock lock(mutex_);
  may_read_ = may_write_ = true;
  read_next();
  write_next(std::move(lock));
}

bool Stream::has_ended() {
  const std::scoped_lock lock(mutex_);
  return ended_;
}

void Stream::end() {
  const std::scoped_lock lock(mutex_);
  end_locked();
}

void Stream::close() {
  const std::scoped_lock lock(mutex_);
  received_ = {};
  end_locked();
}

void Stream::end_locked() {
  ended_ = true;
  unsent_ = {};
  if (wire_) std::exchange(wire_, nullptr)->cancel();
  wake_reader();
}

void Stream::wake_reader() {
  if (wake_) std::exchange(wake_, nullptr)();
}

void Stream::send(Bytes frame) {
  std::unique_lock lock(mutex_);
  if (ended_) return;
  unsent_.push(std::move(frame));
  if (unsent_.size_bytes() > kMaxUnsentBytes) {
    log::warning("ending a stream to a node that has left {} MiB unread", kMaxUnsentBytes / kMiB);
    end_locked();
  }
  write_next(std::move(lock));
}

void Stream::write_next(std::unique_lock<std::mutex> lock) {
  if (!may_write_ || unsent_.empty()) return;
  may_write_ = false;
  std::vector<Bytes> batch = unsent_.pop_batch();
  const std::shared_ptr<Wire> wire = wire_;
  // The handler keeps the wire alive.
  void* tag = queue_.then([self = shared_from_this(), wire](bool ok) { self->on_written(ok); });
  lock.unlock();
  wire->write(pack_frames(std::move(batch)), tag);
}

// After a failed write, a read ends the stream, once it has delivered what is left.
void Stream::on_written(bool ok) {
  std::unique_lock lock(mutex_);
  may_write_ = ok;
  write_next(std::move(lock));
}

void Stream::read_next() {
  if (ended_ || !may_read_ || received_.size_bytes() >= kMaxUnreadBytes) return;
  may_read_ = false;
  wire_->read(reading_, queue_.then([self = shared_from_this(), wire = wire_](bool ok) {
    self->on_read(ok);
  }));
}

void Stream::on_read(bool ok) {
  std::optional<std::vector<Bytes>> frames = ok ? unpack_frames(reading_) : std::nullopt;
  reading_.Clear();
  const std::scoped_lock lock(mutex_);
  if (!frames || ended_) {
    end_locked();
    return;
  }
  for (Bytes& frame : *frames) received_.push(std::move(frame));
  may_read_ = true;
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
  Bytes frame = received_.pop();
  read_next();
  return frame;
}

Task<std::optional<Bytes>> Stream::receive(std::shared_ptr<Stream> stream, Loop& loop) {
  while (const std::optional<Future<bool>> change = stream->next_change(loop)) {
    co_await change->get();
  }
  co_return stream->take_frame();
}

}  // namespace covol::rpc
