// The queues of one connection, and the requests that are under way from them.
#pragma once

#include <map>

#include "frontend/vhost/disk.h"
#include "runtime/event_loop.h"
#include "runtime/sync.h"

namespace covol::vhost {

struct Queue {
  // For its next start.
  std::uint32_t size = 0;
  std::uint16_t base = 0;

  RingAddresses addresses;
  bool enabled = true;
  UniqueFd call;
  UniqueFd error;

  // While it runs.
  std::optional<Ring> ring;
  UniqueFd kick;
  std::unique_ptr<FdWatch> watch;
  std::vector<std::uint64_t> own_tracking;  // If the front end keeps none.
  bool stopping = false;
  bool may_have_more = false;
  std::size_t under_way = 0;
};

// Fails unless it is an eventfd, which it keeps from blocking.
Status check_signal(const UniqueFd& file);
void send_signal(const UniqueFd& file);

class Device {
 public:
  Device(EventLoop& loop, std::string name)
      : loop_(loop), name_(std::move(name)), changed_(loop), tasks_(loop) {}

  Terms& terms() { return terms_; }
  Queue& queue(std::uint8_t index) { return queues_[index]; }
  [[nodiscard]] const std::map<std::uint8_t, Queue>& queues() const { return queues_; }
  [[nodiscard]] bool is_running() const;
  // Where requests go from now on. With an error, that is what they all end in.
  void serve_from(Result<AttachedDisk*> disk) { disk_ = std::move(disk); }

  Status start(Queue& queue, UniqueFd kick, std::optional<Tracking> tracking);
  // After a change of the memory, or of a queue's addresses or `enabled`.
  Status refresh();
  // Waits for its requests, and sets its base. False if `given_up` first says yes.
  Task<bool> stop(Queue& queue, std::function<bool()> given_up);
  // Requests under way end, but stay in flight for the next connection or process.
  void freeze();
  // The same, and waits for them.
  Task<> abandon();

 private:
  void await_kick(Queue& queue);
  void take_requests(Queue& queue);
  [[nodiscard]] bool has_room() const;
  Task<> serve(Queue& queue, Chain chain);
  void catch_up_soon();
  Task<> catch_up();
  void fail(const Queue& queue, const Error& cause);

  EventLoop& loop_;
  const std::string name_;
  Terms terms_;
  Result<AttachedDisk*> disk_ = Error{Errc::kStopped, "there is no disk"};
  std::map<std::uint8_t, Queue> queues_;
  std::uint8_t served_first_ = 0;
  std::size_t requests_under_way_ = 0;
  std::uint64_t bytes_under_way_ = 0;
  bool catching_up_ = false;
  bool failed_ = false;  // Until all its queues have stopped.
  bool abandoned_ = false;
  bool error_logged_ = false;
  Condition changed_;
  Gate tasks_;
};

}  // namespace covol::vhost
