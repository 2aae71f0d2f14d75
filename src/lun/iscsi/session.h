// One libiscsi context, served by an EventLoop.
//
// libiscsi's reconnecting, timeouts and cancelling are never used, since each lets a write land
// behind the caller's back. At the first fault the context is destroyed, and only then do the
// commands in flight fail. libiscsi's callbacks merely take notes; tasks resume from the loop.
#pragma once

#include <list>
#include <memory>
#include <string>
#include <vector>

#include "lun/iscsi/initiator.h"
#include "runtime/sync.h"

struct iscsi_context;

namespace covol::iscsi {

// The 40 bits of an ISID that are ours to choose.
struct Isid {
  std::uint32_t first_24_bits = 0;
  std::uint16_t last_16_bits = 0;
};

struct LoginRequest {
  std::string initiator;
  std::string target;  // Empty for a discovery session.
  Isid isid;
  std::optional<Credentials> chap;
  std::optional<Credentials> target_chap;
};

// Errors carry libiscsi's own words. Destroy a session only when no call is in flight.
class Session {
 public:
  explicit Session(EventLoop& loop);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  // `address` must be numeric.
  Task<Status> connect(std::string address, LoginRequest request);
  // Gives the address to try instead, if the target redirects the login; otherwise nothing.
  Task<Result<std::string>> log_in();
  Task<Result<std::vector<std::string>>> list_targets();

  // As in ScsiPath.
  Task<Result<ScsiReply>> execute(std::uint16_t lun, ScsiCommand command);
  Task<Status> reset_lun(std::uint16_t lun, Duration limit);
  [[nodiscard]] bool reaches_target() const;
  void close(Error cause);

 private:
  struct Command;
  // A request that is not a SCSI command. It stays until it is answered or the session closes.
  struct Exchange {
    struct Answer {
      int status = 0;
      std::string error;
      std::uint32_t response = 0;
      std::vector<std::string> targets;
    };
    Session* session;
    Future<Answer> answer;
    std::optional<std::uint16_t> unsent_reset_of;
  };

  Exchange& start_exchange();
  // `started` is what libiscsi returned when it was given the exchange.
  Task<Exchange::Answer> await_exchange(Exchange& exchange, int started);
  static void end_exchange(void* exchange, Exchange::Answer answer);
  static void on_status(iscsi_context* context, int status, void* data, void* exchange);
  static void on_targets(iscsi_context* context, int status, void* data, void* exchange);
  static void on_reset(iscsi_context* context, int status, void* data, void* exchange);
  static void on_command(iscsi_context* context, int status, void* data, void* command);

  void pump_soon();
  // Reads if asked to, writes what is queued, resumes who is done, and waits for more.
  void pump(bool readable);
  void read_replies();
  void nudge();
  void write_queued();
  void service(int events);
  void send_resets();
  void resume_answered();
  void watch_socket();
  [[nodiscard]] bool wants(int events) const;
  [[nodiscard]] std::string last_error() const;

  EventLoop& loop_;
  iscsi_context* context_ = nullptr;
  std::unique_ptr<FdWatch> watch_;
  std::shared_ptr<Session*> self_;  // Null once closed, for what is posted to the loop.
  Error cause_{Errc::kUnreachable, "the session is not connected"};
  std::optional<TimerId> nudge_;
  bool connecting_ = true;
  bool faulted_ = false;
  bool pump_posted_ = false;
  bool awaiting_readable_ = false;
  bool awaiting_writable_ = false;
  std::size_t unsent_writes_ = 0;  // Of header or payload, roughly, since the last pump.

  std::vector<Command*> commands_;
  std::list<Exchange> exchanges_;
};

// One LUN behind a session. Closing it closes the session.
class LunPath final : public ScsiPath {
 public:
  LunPath(std::shared_ptr<Session> session, std::uint16_t lun)
      : session_(std::move(session)), lun_(lun) {}

  Task<Result<ScsiReply>> execute(ScsiCommand command) override {
    return session_->execute(lun_, command);
  }
  Task<Status> reset_lun(Duration limit) override { return session_->reset_lun(lun_, limit); }
  [[nodiscard]] bool reaches_target() const override { return session_->reaches_target(); }
  void close() override {
    session_->close(
        {Errc::kUnreachable, "the iSCSI session was given up before the target answered"});
  }

 private:
  std::shared_ptr<Session> session_;
  std::uint16_t lun_;
};

}  // namespace covol::iscsi
