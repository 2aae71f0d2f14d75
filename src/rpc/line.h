// This node's gRPC connection to one address of another node, and the pulses that watch it. Only
// for the .cpp files of `rpc`, and for one loop.
//
// gRPC's channels go on reporting an old failure while they try again, so each attempt has a new
// one.
#pragma once

#include <list>

#include "rpc/preference.h"
#include "rpc/unary.h"

namespace covol::rpc {

// Accepts only the node with that identity. It connects when first used, and shares its TCP
// connection with no other channel.
std::shared_ptr<grpc::Channel> channel_to(const Uuid& identity, const std::string& address,
                                          const std::shared_ptr<grpc::ChannelCredentials>& tls);

class Line {
 public:
  class Owner {
   public:
    virtual ~Owner() = default;

    virtual std::shared_ptr<grpc::Channel> make_channel(const Line& line) = 0;
    // The line is about to be up. Returns Health::connect()'s `with_node`.
    virtual bool on_found(const Line& line) = 0;
    // The line has been lost, or its first attempt has failed.
    virtual void on_down(const Line& line, const Reply& failure) = 0;
    virtual void on_steady(const Line& line) = 0;
  };

  // `changed` is notified whenever what the line reports may have changed.
  Line(CallQueue& calls, std::shared_ptr<Condition> changed, Owner& owner, std::string address,
       std::uint32_t tier);

  // Until stop().
  Task<> run();
  void stop();

  [[nodiscard]] const std::string& address() const { return address_; }
  [[nodiscard]] std::uint32_t tier() const { return tier_; }
  [[nodiscard]] const Health& health() const { return health_; }
  [[nodiscard]] bool is_up() const { return health_.is_up(); }

  // While it is down: has it try again soon, unless it has begun to at or after `since`, or is
  // still waiting for an answer.
  void hurry(TimePoint since);
  // While it is down: has it try again soon in any case.
  void insist();
  // While it is down: how an attempt failed that began no earlier than `since`, or null.
  [[nodiscard]] const Reply* failure_since(TimePoint since) const;
  // Whether it is down, and the last that was heard of it was nothing.
  [[nodiscard]] bool is_silent() const;

  // While it is up: the channel of the pulses and other calls. Otherwise null.
  [[nodiscard]] const std::shared_ptr<grpc::Channel>& control() const { return control_; }
  // While it is up: tells the other node which streams the pulses vouch for.
  [[nodiscard]] std::uint64_t number() const { return number_; }
  // While it is up: gives its connection up.
  void lose(Reply failure);

 private:
  struct Attempt {
    explicit Attempt(Line& line);

    TimePoint started;
    std::uint64_t number;
    std::shared_ptr<grpc::Channel> channel;
    UnaryCall pulse;
  };

  Task<> connect();
  void conclude(const Attempt& attempt);
  [[nodiscard]] Duration pause_before_attempt(bool others_pending) const;
  Task<> watch();

  Loop& loop_;
  CallQueue& calls_;
  std::shared_ptr<Condition> changed_;
  Owner& owner_;
  const std::string address_;
  const std::uint32_t tier_;
  bool stopped_ = false;
  Health health_;

  TimePoint last_attempt_;
  bool hurried_ = false;
  bool insistent_ = false;
  std::optional<Reply> failure_;
  TimePoint failed_attempt_;  // When the attempt began that ended in `failure_`.

  std::uint64_t number_ = 0;
  std::shared_ptr<grpc::Channel> control_;
};

}  // namespace covol::rpc
