// One incarnation's line to whoever coordinates. It follows the roster from epoch to epoch, and
// after each reconnection sends again the requests that have no reply.
//
// The caller of a request resumes before the next frame is looked at. So it can apply a grant, and
// start using it, before a recall of that grant is seen.
#pragma once

#include <algorithm>
#include <map>

#include "client/journal.h"
#include "membership/lease.h"
#include "protocol/messages.h"
#include "protocol/peers.h"

namespace covol {

// Opens a stream to the coordinator, which may be this very node.
using Dial = std::function<std::unique_ptr<Channel>(NodeId)>;

class Link {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;
    // A new stream is starting: drop cached names and attributes, and say what is held.
    virtual std::vector<msg::HeldFile> start_over() = 0;
    virtual void learn(const msg::Reply& reply) = 0;
    virtual Task<Result<msg::Answer>> meet(msg::Wish wish) = 0;
  };

  Link(Heartbeat& heartbeat, Dial dial, Listener& listener, Journal& journal);

  // Before run(): it goes on as an earlier process's incarnation.
  void inherit(Incarnation incarnation, Leadership leadership);
  void recount() const;

  // Gets admitted, and keeps the line up until the lease ends. Then fails every call.
  Task<> run();

  // Waits for the lease first. Fails with kFenced if the incarnation ends and the operation had no
  // effect, and with kOutcomeUnknown if it may have had.
  template <typename Op>
  Task<Result<typename Op::Response>> call(Op operation, CallId id = {}) {
    constexpr bool kIsChange = requires { Op::kIsChange; };
    return decoded<typename Op::Response>(request(std::move(operation), kIsChange, id));
  }
  // Whether `test` holds for a change that has been asked for, and not answered.
  template <typename Test>
  [[nodiscard]] bool awaits_change(Test test) const {
    return std::ranges::any_of(pending_, [&](const auto& entry) {
      return entry.second.is_change && test(entry.second.operation);
    });
  }
  // These need no reply: if one is lost, the next Hello says the same.
  void close_file(InodeId inode) { send(msg::Close{inode}); }
  void finish_writing(InodeId inode) { send(msg::Finished{inode}); }
  void report_unlock(msg::Unlocked unlocked) { send(std::move(unlocked)); }

  Lease& lease() { return lease_; }
  [[nodiscard]] const Lease& lease() const { return lease_; }
  // Zero until admitted.
  [[nodiscard]] Incarnation incarnation() const { return incarnation_; }
  [[nodiscard]] bool attached() const { return attached_; }
  [[nodiscard]] Duration detached_for() const;
  // The newest that this node has spoken to.
  [[nodiscard]] const Leadership& leadership() const { return leadership_; }

 private:
  struct Pending {
    op::Operation operation;
    Future<Result<Bytes>> response;
    bool is_change = false;
    bool sent = false;
  };

  template <typename T>
  static Task<Result<T>> decoded(Task<Result<Bytes>> request) {
    const Result<Bytes> response = co_await request;
    if (!response.ok()) co_return response.error();
    std::optional<T> value = decode<T>(*response);
    if (!value) co_return Error{Errc::kProtocol, "the coordinator sent a malformed reply"};
    co_return std::move(*value);
  }

  [[nodiscard]] Lease::Verdict judge(const Sighting& sighting) const;
  Task<Result<Bytes>> request(op::Operation operation, bool is_change, CallId call);
  [[nodiscard]] Leadership newest_known() const;
  Task<> tend_line();
  // Whether the coordinator took the node in.
  Task<bool> converse();
  Task<std::optional<msg::FromCoordinator>> receive();
  void take_reply(msg::Reply reply);
  Task<> answer(msg::Demand demand);
  // Not once the lease has ended: the next process may still claim what that would give up.
  void send(const msg::FromNode& message);
  // Fails it instead if the coordinator, being of an older release, does not know the operation.
  void send_request(std::map<std::uint64_t, Pending>::iterator request);

  Heartbeat& heartbeat_;
  Dial dial_;
  Listener& listener_;
  Journal& journal_;
  Lease lease_;
  Incarnation incarnation_{};
  Leadership leadership_;
  std::uint64_t attempt_;
  std::unique_ptr<Channel> channel_;
  bool attached_ = false;
  std::size_t known_operations_ = 0;  // By the coordinator, while attached.
  TimePoint detached_since_;
  std::uint64_t last_request_;
  std::map<std::uint64_t, Pending> pending_;
  Gate gate_;
};

}  // namespace covol
