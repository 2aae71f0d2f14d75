#include "lun/iscsi/session.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <iscsi/iscsi.h>
#include <iscsi/scsi-lowlevel.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstdlib>

#include "base/text.h"

namespace covol::iscsi {
namespace {

// Frequent probes keep reaches_target() current while there is nothing else to acknowledge. With
// these, such a session to a host that has vanished ends after two minutes.
constexpr int kKeepaliveIdleSeconds = 1;
constexpr int kKeepaliveIntervalSeconds = 1;
constexpr int kKeepaliveProbes = 120;
[[maybe_unused]] constexpr std::uint32_t kUnacknowledgedLimitMs = 1200;
constexpr std::size_t kDeepQueue = 3;
constexpr Duration kNudgeAfter = std::chrono::milliseconds(10);

// libiscsi's own failures have numbers that no SCSI status has.
bool is_scsi_status(int status) { return status >= 0 && status <= UINT8_MAX; }

// libiscsi writes each header and each payload by itself. Corked, they leave as few packets.
void set_corked([[maybe_unused]] int fd, [[maybe_unused]] int corked) {
#ifdef TCP_CORK
  setsockopt(fd, IPPROTO_TCP, TCP_CORK, &corked, sizeof corked);
#endif
}

void configure(iscsi_context* context, const LoginRequest& request) {
  iscsi_set_noautoreconnect(context, 1);
  iscsi_set_tcp_keepidle(context, kKeepaliveIdleSeconds);
  iscsi_set_tcp_keepintvl(context, kKeepaliveIntervalSeconds);
  iscsi_set_tcp_keepcnt(context, kKeepaliveProbes);
  iscsi_set_isid_random(context, request.isid.first_24_bits, request.isid.last_16_bits);
  if (request.target.empty()) {
    iscsi_set_session_type(context, ISCSI_SESSION_DISCOVERY);
  } else {
    iscsi_set_session_type(context, ISCSI_SESSION_NORMAL);
    iscsi_set_targetname(context, request.target.c_str());
  }
  if (const auto& chap = request.chap) {
    iscsi_set_initiator_username_pwd(context, chap->user.c_str(), chap->secret.c_str());
  }
  if (const auto& chap = request.target_chap) {
    iscsi_set_target_username_pwd(context, chap->user.c_str(), chap->secret.c_str());
  }
}

}  // namespace

// Lives in the frame of execute(), so a command costs no allocation of its own.
struct Session::Command : std::suspend_always {
  Command(Session& owner, const ScsiCommand& command) : session(owner) {
    std::ranges::copy(command.cdb, task.cdb);
    task.cdb_size = command.cdb_bytes;
    const auto add = [this](ByteView part) { point_at(part); };
    if (!command.data_in.empty()) {
      command.data_in.for_each(add);
      task.xfer_dir = SCSI_XFER_READ;
      scsi_task_set_iov_in(&task, vectors(), static_cast<int>(vector_count));
    } else if (!command.data_out.empty()) {
      std::ranges::for_each(command.data_out, add);
      task.xfer_dir = SCSI_XFER_WRITE;
      scsi_task_set_iov_out(&task, vectors(), static_cast<int>(vector_count));
    }
  }
  Command(const Command&) = delete;
  Command& operator=(const Command&) = delete;
  ~Command() { std::free(task.datain.data); }  // Sense data.

  scsi_iovec* vectors() { return many_vectors.empty() ? few_vectors.data() : many_vectors.data(); }

  void point_at(ByteView part) {
    if (vector_count == few_vectors.size()) {
      many_vectors.assign(few_vectors.begin(), few_vectors.end());
    }
    if (!many_vectors.empty()) many_vectors.emplace_back();
    vectors()[vector_count++] = {const_cast<std::byte*>(part.data()), part.size()};
    task.expxferlen += static_cast<int>(part.size());
  }

  [[nodiscard]] ScsiReply reply() const {
    const bool short_transfer = task.residual_status == SCSI_RESIDUAL_UNDERFLOW;
    return {.status = static_cast<std::uint8_t>(task.status),
            .sense_key = static_cast<std::uint8_t>(task.sense.key),
            .asc = static_cast<std::uint8_t>(task.sense.ascq >> 8),
            .ascq = static_cast<std::uint8_t>(task.sense.ascq),
            .residual_bytes = short_transfer ? task.residual : 0};
  }

  void await_suspend(std::coroutine_handle<> waiter) { coroutine = waiter; }

  Session& session;
  scsi_task task{};
  std::array<scsi_iovec, 4> few_vectors{};
  std::vector<scsi_iovec> many_vectors;
  std::size_t vector_count = 0;
  std::coroutine_handle<> coroutine;
  bool answered = false;
};

Session::Session(EventLoop& loop) : loop_(loop), self_(std::make_shared<Session*>(this)) {}

Session::~Session() {
  INVARIANT(commands_.empty());
  close(cause_);
}

Task<Status> Session::connect(std::string address, LoginRequest request) {
  INVARIANT(context_ == nullptr);
  if (*self_ == nullptr) co_return cause_;
  context_ = iscsi_create_context(request.initiator.c_str());
  if (context_ == nullptr) co_return Error{Errc::kInvalidArgument, "the initiator has no name"};
  configure(context_, request);
  Exchange& exchange = start_exchange();
  const int started = iscsi_connect_async(context_, address.c_str(), &on_status, &exchange);
  if (started == 0) {
    fcntl(iscsi_get_fd(context_), F_SETFD, FD_CLOEXEC);
    watch_ = loop_.watch(iscsi_get_fd(context_));
  }
  const Exchange::Answer answer = co_await await_exchange(exchange, started);
  if (answer.status != SCSI_STATUS_GOOD) co_return Error{Errc::kUnreachable, answer.error};
  co_return Status{};
}

Task<Result<std::string>> Session::log_in() {
  if (context_ == nullptr) co_return cause_;
  Exchange& exchange = start_exchange();
  const int started = iscsi_login_async(context_, &on_status, &exchange);
  const Exchange::Answer answer = co_await await_exchange(exchange, started);
  if (answer.status == SCSI_STATUS_GOOD) co_return std::string();
  if (answer.status == SCSI_STATUS_REDIRECT) co_return answer.targets.front();
  co_return Error{Errc::kUnreachable, answer.error};
}

Task<Result<std::vector<std::string>>> Session::list_targets() {
  if (context_ == nullptr) co_return cause_;
  Exchange& exchange = start_exchange();
  const int started = iscsi_discovery_async(context_, &on_targets, &exchange);
  Exchange::Answer answer = co_await await_exchange(exchange, started);
  if (answer.status != SCSI_STATUS_GOOD) co_return Error{Errc::kUnreachable, answer.error};
  co_return std::move(answer.targets);
}

Task<Result<ScsiReply>> Session::execute(std::uint16_t lun, ScsiCommand command) {
  if (context_ == nullptr) co_return cause_;
  Command sent(*this, command);
  if (iscsi_scsi_command_async(context_, lun, &sent.task, &on_command, nullptr, &sent) != 0) {
    close({Errc::kUnreachable, last_error()});
    co_return cause_;
  }
  commands_.push_back(&sent);
  unsent_writes_ += command.data_out.empty() ? 1 : 2;
  pump_soon();
  co_await sent;
  if (!sent.answered) co_return cause_;
  co_return sent.reply();
}

Task<Status> Session::reset_lun(std::uint16_t lun, Duration limit) {
  if (context_ == nullptr) co_return cause_;
  Exchange& exchange = start_exchange();
  exchange.unsent_reset_of = lun;
  pump_soon();
  const std::optional<Exchange::Answer> answer = co_await exchange.answer.get_within(limit);
  if (!answer) co_return Error{Errc::kTimedOut, "the target did not answer a LUN RESET in time"};
  if (answer->status != SCSI_STATUS_GOOD) co_return Error{Errc::kUnreachable, answer->error};
  if (answer->response != ISCSI_TMR_FUNC_COMPLETE) {
    co_return Error{Errc::kRefused,
                    fmt::format("the target refused a LUN RESET with response {}; allow it on the "
                                "array, as fencing depends on it",
                                answer->response)};
  }
  co_return Status{};
}

bool Session::reaches_target() const {
  if (context_ == nullptr) return false;
#ifdef __linux__
  tcp_info info{};
  socklen_t size = sizeof info;
  if (getsockopt(iscsi_get_fd(context_), IPPROTO_TCP, TCP_INFO, &info, &size) != 0) return false;
  const bool waiting = info.tcpi_unacked > 0 || info.tcpi_probes > 0;
  return !waiting || info.tcpi_last_ack_recv < kUnacknowledgedLimitMs;
#else
  return false;  // Then only the answers to pings count.
#endif
}

void Session::close(Error cause) {
  if (*self_ == nullptr) return;
  *self_ = nullptr;
  cause_ = std::move(cause);
  watch_.reset();
  if (nudge_) loop_.cancel_timer(*nudge_);
  if (context_ != nullptr) {
    if (!commands_.empty()) {
      // The kernel would go on delivering commands that we are about to report as lost.
      const linger discard{.l_onoff = 1, .l_linger = 0};
      setsockopt(iscsi_get_fd(context_), SOL_SOCKET, SO_LINGER, &discard, sizeof discard);
    }
    iscsi_destroy_context(std::exchange(context_, nullptr));
  }
  for (const Command* command : std::exchange(commands_, {})) loop_.resume_soon(command->coroutine);
  for (const Exchange& exchange : std::exchange(exchanges_, {})) {
    exchange.answer.set({.status = SCSI_STATUS_CANCELLED, .error = cause_.message});
  }
}

Session::Exchange& Session::start_exchange() {
  exchanges_.push_back({this, Future<Exchange::Answer>(loop_)});
  return exchanges_.back();
}

Task<Session::Exchange::Answer> Session::await_exchange(Exchange& exchange, int started) {
  Task<Exchange::Answer> answer = exchange.answer.get();
  if (started == 0) {
    pump_soon();
  } else {
    close({Errc::kUnreachable, last_error()});
  }
  return answer;
}

void Session::end_exchange(void* exchange, Exchange::Answer answer) {
  const auto* ended = static_cast<Exchange*>(exchange);
  Session& session = *ended->session;
  if (answer.status == SCSI_STATUS_CANCELLED) {
    session.faulted_ = true;
    return;
  }
  if (answer.status != SCSI_STATUS_GOOD) answer.error = session.last_error();
  ended->answer.set(std::move(answer));
  session.exchanges_.remove_if([&](const Exchange& other) { return &other == ended; });
}

void Session::on_status(iscsi_context* context, int status, void* /*data*/, void* exchange) {
  Exchange::Answer answer{.status = status};
  if (status == SCSI_STATUS_REDIRECT) answer.targets = {iscsi_get_target_address(context)};
  end_exchange(exchange, std::move(answer));
}

void Session::on_targets(iscsi_context* /*context*/, int status, void* data, void* exchange) {
  Exchange::Answer answer{.status = status};
  for (auto* target = static_cast<iscsi_discovery_address*>(data); target != nullptr;
       target = target->next) {
    answer.targets.emplace_back(target->target_name);
  }
  end_exchange(exchange, std::move(answer));
}

void Session::on_reset(iscsi_context* /*context*/, int status, void* data, void* exchange) {
  // Without a response, the target rejected the request itself, and the session is in doubt.
  if (status != SCSI_STATUS_GOOD) return end_exchange(exchange, {.status = SCSI_STATUS_CANCELLED});
  end_exchange(exchange, {.status = status, .response = *static_cast<std::uint32_t*>(data)});
}

void Session::on_command(iscsi_context* /*context*/, int status, void* /*data*/, void* command) {
  auto* ended = static_cast<Command*>(command);
  ended->answered = is_scsi_status(status);
  if (!ended->answered) ended->session.faulted_ = true;
}

void Session::pump_soon() {
  if (std::exchange(pump_posted_, true)) return;
  loop_.post([self = self_] {
    if (*self == nullptr) return;
    (*self)->pump_posted_ = false;
    (*self)->pump(false);
  });
}

void Session::pump(bool readable) {
  if (commands_.size() >= kDeepQueue) loop_.note_deep_queue();
  if (readable) read_replies();
  write_queued();
  send_resets();
  if (faulted_) {
    const bool logged_in = iscsi_is_logged_in(context_) != 0;
    return close({Errc::kUnreachable, logged_in ? "the connection to the target was lost"
                                                : "the connection was closed during login"});
  }
  resume_answered();
  watch_socket();
}

void Session::read_replies() {
  const int queued = iscsi_out_queue_length(context_);
  service(POLLIN);
  const bool may_answer_ping = iscsi_out_queue_length(context_) > queued;
  if (!may_answer_ping || nudge_) return;
  nudge_ = loop_.start_timer(kNudgeAfter, [this] { nudge(); });
}

// On reading the answer to its ping, tgt stops sending, although it may have replies queued. Any
// request starts it again. Left to its next ping, a session would do one command a second.
void Session::nudge() {
  nudge_.reset();
  if (commands_.empty()) return;
  if (iscsi_nop_out_async(context_, nullptr, nullptr, 0, nullptr) != 0) faulted_ = true;
  pump_soon();
}

void Session::write_queued() {
  // A socket that is connecting, or full, says when it is ready.
  if (faulted_ || connecting_ || awaiting_writable_ || !wants(POLLOUT)) return;
  const bool several = std::exchange(unsent_writes_, 0) > 1 || iscsi_out_queue_length(context_) > 1;
  if (several) set_corked(iscsi_get_fd(context_), 1);
  service(POLLOUT);
  if (several) set_corked(iscsi_get_fd(context_), 0);
}

void Session::service(int events) {
  if (iscsi_service(context_, events) != 0) faulted_ = true;
}

// libiscsi numbers an immediate request after the first one in its queue, and ends the session if
// that is the data of an older command. So a reset waits for the queue to be empty.
void Session::send_resets() {
  for (Exchange& exchange : exchanges_) {
    if (faulted_ || !exchange.unsent_reset_of || iscsi_out_queue_length(context_) > 0) continue;
    const std::uint16_t lun = *std::exchange(exchange.unsent_reset_of, std::nullopt);
    if (iscsi_task_mgmt_async(context_, lun, ISCSI_TM_LUN_RESET, UINT32_MAX, 0, &on_reset,
                              &exchange) != 0) {
      faulted_ = true;
    }
  }
}

void Session::resume_answered() {
  // A target may refuse a write while libiscsi still has data of it queued.
  const bool may_hold_data = wants(POLLOUT);
  std::erase_if(commands_, [&](const Command* command) {
    const scsi_task& task = command->task;
    const bool refused_write = task.xfer_dir == SCSI_XFER_WRITE && task.status != SCSI_STATUS_GOOD;
    if (!command->answered || (refused_write && may_hold_data)) return false;
    loop_.resume_soon(command->coroutine);
    return true;
  });
}

void Session::watch_socket() {
  if (wants(POLLIN) && !std::exchange(awaiting_readable_, true)) {
    watch_->when_readable([this] {
      awaiting_readable_ = false;
      pump(true);
    });
  }
  if (wants(POLLOUT) && !std::exchange(awaiting_writable_, true)) {
    watch_->when_writable([this] {
      awaiting_writable_ = false;
      connecting_ = false;
      pump(false);
    });
  }
}

bool Session::wants(int events) const { return (iscsi_which_events(context_) & events) != 0; }

std::string Session::last_error() const {
  return context_ == nullptr ? cause_.message : printable(iscsi_get_error(context_));
}

}  // namespace covol::iscsi
