#pragma once

#include <atomic>

#include "rpc/grpc_network.h"
#include "security/secrets.h"
#include "unit/rpc/loopback.h"

namespace covol::test {

inline const Uuid kVolume = Uuid::from_words(1, 2);
inline const Bytes kHangUp(3, std::byte{0xff});
inline const Bytes kStall(3, std::byte{0xfe});

// Lets a test's own thread use a channel, which belongs to its loop.
class Dialled final : public Channel {
 public:
  Dialled(LoopThread& thread, Network& network, NodeId node, const Uuid& volume, Lane lane)
      : thread_(thread) {
    on_loop([&] {
      loop_thread_ = std::this_thread::get_id();
      channel_ = network.dial(thread.loop(), node, volume, lane);
    });
  }
  ~Dialled() override {
    on_loop([&] { channel_.reset(); });
  }

  void send(Bytes frame) override {
    on_loop([&] { channel_->send(std::move(frame)); });
  }
  Task<std::optional<Bytes>> receive() override { return channel_->receive(); }
  void close() override {
    on_loop([&] { channel_->close(); });
  }

 private:
  void on_loop(const std::function<void()>& work) {
    if (std::this_thread::get_id() == loop_thread_) return work();
    run_on(thread_, run(work));
  }
  static Task<bool> run(const std::function<void()>& work) {
    work();
    co_return true;
  }

  LoopThread& thread_;
  std::thread::id loop_thread_;
  std::unique_ptr<Channel> channel_;
};

// A node whose one volume sends every frame back, and closes the channel at kHangUp. After
// kStall it reads no more of that channel until resume().
class EchoNode final : PeerHandler {
 public:
  EchoNode(const Authority& authority, NodeEntry node) : entry(std::move(node)) {
    const Credentials credentials = value_of(issue_node_credentials(authority, entry.identity));
    REQUIRE_OK(network->open(credentials, entry.profile.addresses, *this));
    network->set_refusals({});
  }
  EchoNode(const Authority& authority, std::uint16_t id)
      : EchoNode(authority,
                 {NodeId{id}, random_uuid(), {fmt::format("node{}", id), {unused_address()}, ""}}) {
  }
  ~EchoNode() override {
    resume();
    network->stop_serving();
    thread.join();
  }

  std::unique_ptr<Channel> dial(NodeId node, const Uuid& volume, Lane lane) {
    return std::make_unique<Dialled>(thread, *network, node, volume, lane);
  }

  void resume() {
    thread.loop().post([this] { resumed_.set(); });
  }

  const NodeEntry entry;
  LoopThread thread;
  std::unique_ptr<rpc::GrpcNetwork> network = rpc::GrpcNetwork::make(thread);
  std::atomic<int> requests = 0;
  std::atomic<int> channels_ended = 0;
  Uuid last_caller;

 private:
  Task<Status> accept(Uuid caller, Uuid volume, Lane, IncomingChannel incoming) override {
    ++requests;
    last_caller = caller;
    if (volume != kVolume) co_return Error{Errc::kNotFound, "no such volume"};
    const std::unique_ptr<Channel> channel = incoming(thread.loop());
    while (true) {
      std::optional<Bytes> frame = co_await channel->receive();
      if (!frame || *frame == kHangUp) break;
      if (*frame == kStall) co_await resumed_.wait();
      channel->send(std::move(*frame));
    }
    ++channels_ended;
    channels_ended.notify_all();
    co_return Status{};
  }

  Task<Result<Candidacy>> nominate(Uuid, Uuid volume) override {
    ++requests;
    co_return Candidacy{entry.id, volume == kVolume, false, 7};
  }

  Error refuse() {
    ++requests;
    return {Errc::kConflict, "not today"};
  }
  Task<Result<std::optional<Registry>>> exchange(Uuid, Registry) override { co_return refuse(); }
  Task<Status> commit(Uuid, Registry) override { co_return refuse(); }
  Task<Result<NodeReport>> report(Uuid, ReportScope) override { co_return refuse(); }
  Task<Result<std::vector<ClusterEvent>>> events(Uuid, EventMarks) override { co_return refuse(); }
  Task<Result<Acceptance>> admit(Petition) override { co_return refuse(); }

  Event resumed_{thread.loop()};
};

inline Task<std::vector<Bytes>> send_and_receive(Channel& channel, std::vector<Bytes> frames) {
  for (const Bytes& frame : frames) channel.send(frame);
  std::vector<Bytes> replies;
  while (replies.size() < frames.size()) {
    std::optional<Bytes> reply = co_await channel.receive();
    if (!reply) break;
    replies.push_back(std::move(*reply));
  }
  co_return replies;
}

}  // namespace covol::test
