#include "support/cluster/sim_network.h"

#include <array>

namespace covol::test {

using namespace std::chrono_literals;

struct SimNetwork::Stream {
  struct End {
    NodeId node{};
    std::deque<Bytes> inbox;
    TimePoint last_arrival;
    bool closed = false;
  };
  explicit Stream(Loop& loop) : changed(loop) {}

  void close(End& end) {
    end.closed = true;
    changed.notify_all();
  }

  std::array<End, 2> ends;
  Condition changed;
};

class SimNetwork::StreamEnd final : public Channel {
 public:
  StreamEnd(SimNetwork& network, std::shared_ptr<Stream> stream, std::size_t side)
      : network_(network),
        stream_(std::move(stream)),
        near_(stream_->ends[side]),
        far_(stream_->ends[1 - side]) {}
  ~StreamEnd() override { close(); }

  void send(Bytes frame) override {
    if (near_.closed) return;
    ++network_.frames_;
    travel([stream = stream_, &far = far_, arriving = std::move(frame)] {
      far.inbox.push_back(arriving);
      stream->changed.notify_all();
    });
  }

  Task<std::optional<Bytes>> receive() override {
    while (near_.inbox.empty() && !near_.closed) co_await stream_->changed.wait();
    if (near_.closed) co_return std::nullopt;
    Bytes frame = std::move(near_.inbox.front());
    near_.inbox.pop_front();
    co_return frame;
  }

  void close() override {
    if (near_.closed) return;
    stream_->close(near_);
    travel([stream = stream_, &far = far_] { stream->close(far); });
  }

 private:
  void travel(std::function<void()> arrive) {
    SimLoop& loop = network_.loop_;
    far_.last_arrival = std::max(far_.last_arrival, loop.now() + network_.delay());
    loop.start_timer(far_.last_arrival - loop.now(), std::move(arrive));
  }

  SimNetwork& network_;
  std::shared_ptr<Stream> stream_;
  Stream::End& near_;
  Stream::End& far_;
};

class SimNetwork::NodePort final : public Port {
 public:
  NodePort(SimNetwork& network, NodeId node) : network_(network), node_(node) {}

  void plug(Volume& volume) override {
    network_.volumes_[node_] = &volume;
    plugged_ = true;
  }

  void unplug() override {
    if (!std::exchange(plugged_, false)) return;
    network_.volumes_.erase(node_);
    network_.break_streams(node_);
  }

  std::unique_ptr<Channel> dial(NodeId node, Lane lane) override {
    const auto stream = std::make_shared<Stream>(network_.loop_);
    stream->ends[0].node = node_;
    stream->ends[1].node = node;
    std::erase_if(network_.streams_, [](const auto& it) { return it.expired(); });
    network_.streams_.push_back(stream);
    auto far = std::make_unique<StreamEnd>(network_, stream, 1);
    Volume* volume = plugged_ ? network_.reachable(node_, node) : nullptr;
    if (volume != nullptr) volume->accept(node_, lane, std::move(far));
    return std::make_unique<StreamEnd>(network_, stream, 0);
  }

  Task<std::vector<Candidacy>> canvass(Duration /*limit*/) override {
    std::vector<Candidacy> answers;
    for (const auto& [node, volume] : network_.volumes_) {
      if (plugged_ && network_.reachable(node_, node) != nullptr) {
        answers.push_back(volume->candidacy());
      }
    }
    for (const NodeId node : network_.hosts_) {
      const bool cut = network_.cut_.contains(node) || network_.cut_.contains(node_);
      if (plugged_ && !cut && !network_.volumes_.contains(node)) {
        answers.push_back({.node = node, .refused = true});
      }
    }
    co_await sleep(network_.loop_, network_.delay());
    co_return answers;
  }

 private:
  SimNetwork& network_;
  NodeId node_;
  bool plugged_ = false;
};

std::unique_ptr<SimNetwork::Port> SimNetwork::make_port(NodeId node) {
  hosts_.insert(node);
  return std::make_unique<NodePort>(*this, node);
}

Duration SimNetwork::delay() { return loop_.between(20us, loop_.one_in(20) ? 5ms : 200us); }

Volume* SimNetwork::reachable(NodeId from, NodeId to) const {
  const auto found = volumes_.find(to);
  const bool cut = from != to && (cut_.contains(from) || cut_.contains(to));
  return cut || found == volumes_.end() ? nullptr : found->second;
}

void SimNetwork::break_streams(NodeId node) {
  for (const std::weak_ptr<Stream>& entry : streams_) {
    const std::shared_ptr<Stream> stream = entry.lock();
    if (!stream || (stream->ends[0].node != node && stream->ends[1].node != node)) continue;
    // The two ends find out at different times, and neither hears anything more.
    for (Stream::End& end : stream->ends) {
      end.last_arrival = loop_.now() + 1h;
      loop_.start_timer(delay(), [stream, &end] { stream->close(end); });
    }
  }
}

void SimNetwork::set_cut(NodeId node, bool cut) {
  if (cut) {
    cut_.insert(node);
    break_streams(node);
  } else {
    cut_.erase(node);
  }
}

}  // namespace covol::test
