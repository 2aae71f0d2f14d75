#include "protocol/local_channel.h"

#include <array>
#include <deque>

#include "runtime/sync.h"

namespace covol {
namespace {

struct Pipe {
  explicit Pipe(Loop& loop) : changed(loop) {}
  std::array<std::deque<Bytes>, 2> inbox;
  bool closed = false;
  Condition changed;
};

class LocalChannel final : public Channel {
 public:
  LocalChannel(std::shared_ptr<Pipe> pipe, std::size_t end) : pipe_(std::move(pipe)), end_(end) {}
  ~LocalChannel() override { close(); }

  void send(Bytes frame) override {
    if (pipe_->closed) return;
    pipe_->inbox[1 - end_].push_back(std::move(frame));
    pipe_->changed.notify_all();
  }

  Task<std::optional<Bytes>> receive() override {
    std::deque<Bytes>& inbox = pipe_->inbox[end_];
    while (inbox.empty() && !pipe_->closed) co_await pipe_->changed.wait();
    if (pipe_->closed) co_return std::nullopt;
    Bytes frame = std::move(inbox.front());
    inbox.pop_front();
    co_return frame;
  }

  void close() override {
    pipe_->closed = true;
    pipe_->changed.notify_all();
  }

 private:
  std::shared_ptr<Pipe> pipe_;
  std::size_t end_;
};

}  // namespace

std::pair<std::unique_ptr<Channel>, std::unique_ptr<Channel>> make_local_channel(Loop& loop) {
  const auto pipe = std::make_shared<Pipe>(loop);
  return {std::make_unique<LocalChannel>(pipe, 0), std::make_unique<LocalChannel>(pipe, 1)};
}

}  // namespace covol
