#include "frontend/vhost/device.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/eventfd.h>

#include <filesystem>

#include "base/log.h"

namespace covol::vhost {
namespace {

constexpr std::size_t kMaxRequestsUnderWay = 256;
constexpr std::uint64_t kMaxBytesUnderWay = 32 * kMiB;
// Requests that need no I/O end at once, and must not keep the loop to themselves.
constexpr std::uint64_t kMaxBytesPerTurn = 8 * kMiB;
constexpr std::uint64_t kLeastCostBytes = 64 * kKiB;
constexpr Duration kGivingUpInterval = std::chrono::milliseconds(50);
constexpr Duration kFullVolumeInterval = std::chrono::seconds(1);

}  // namespace

Status check_signal(const UniqueFd& file) {
  std::error_code ignored;
  const auto kind =
      std::filesystem::read_symlink(fmt::format("/proc/self/fd/{}", file.get()), ignored);
  if (kind == "anon_inode:[eventfd]" && ::fcntl(file.get(), F_SETFL, O_NONBLOCK) == 0) return {};
  return Error{Errc::kUnsupported, "a queue's signals must go through an eventfd"};
}

void send_signal(const UniqueFd& file) {
  if (file.valid()) ::eventfd_write(file.get(), 1);
}

bool Device::is_running() const {
  return std::ranges::any_of(queues_, [](const auto& it) { return it.second.ring.has_value(); });
}

Status Device::start(Queue& queue, UniqueFd kick, std::optional<Tracking> tracking) {
  if (!queue.ring) {
    if (queue.size == 0) return Error{Errc::kProtocol, "a queue starts before it has a size"};
    if (!tracking) {
      queue.own_tracking.resize(1 + queue.size);
      tracking = {queue.own_tracking.data(), std::span(queue.own_tracking).subspan(1)};
    }
    Ring ring(terms_, queue.size);
    if (Status located = ring.locate(queue.addresses); !located.ok()) return located;
    ring.start(queue.base, *tracking);
    queue.ring.emplace(std::move(ring));
    // An earlier connection may have ended between a reply and its interrupt.
    send_signal(queue.call);
  }
  queue.watch.reset();
  queue.kick = std::move(kick);
  queue.watch = loop_.watch(queue.kick.get());
  await_kick(queue);
  take_requests(queue);
  return {};
}

Status Device::refresh() {
  for (auto& [index, queue] : queues_) {
    if (!queue.ring) continue;
    if (Status located = queue.ring->locate(queue.addresses); !located.ok()) return located;
    take_requests(queue);
  }
  return {};
}

void Device::await_kick(Queue& queue) {
  queue.watch->when_readable([this, &queue] {
    eventfd_t kicks = 0;
    ::eventfd_read(queue.kick.get(), &kicks);
    take_requests(queue);
    await_kick(queue);
  });
}

bool Device::has_room() const {
  return requests_under_way_ < kMaxRequestsUnderWay && bytes_under_way_ < kMaxBytesUnderWay;
}

void Device::take_requests(Queue& queue) {
  queue.may_have_more = false;
  // A disk that starts during a migration gets its log last.
  if (terms_.has(kLogsWrites) && !terms_.log) return;
  for (std::uint64_t taken_bytes = 0; queue.ring && !failed_ && !abandoned_;) {
    if (!queue.ring->has_leftovers() && (queue.stopping || !queue.enabled)) return;
    if (!has_room() || taken_bytes >= kMaxBytesPerTurn) {
      queue.may_have_more = true;
      if (has_room()) catch_up_soon();
      return;
    }
    Result<std::optional<Chain>> taken = queue.ring->take();
    if (!taken.ok()) return fail(queue, taken.error());
    std::optional<Chain>& chain = *taken;
    if (!chain) return;
    taken_bytes += std::max(chain->bytes, kLeastCostBytes);
    tasks_.spawn(serve(queue, std::move(*chain)));
  }
}

void Device::fail(const Queue& queue, const Error& cause) {
  failed_ = true;
  log::error("export {}: its guest's disk stops until the guest resets it: {}", name_,
             cause.message);
  send_signal(queue.error);
}

Task<> Device::serve(Queue& queue, Chain chain) {
  ++queue.under_way;
  ++requests_under_way_;
  bytes_under_way_ += chain.bytes;
  Status outcome;
  for (;;) {
    outcome = status_of(disk_);
    if (outcome.ok()) outcome = co_await carry_out(**disk_, terms_, name_, chain);
    if (outcome.ok() || abandoned_) break;
    if (!outcome.is(Errc::kUnsupported) && !std::exchange(error_logged_, true)) {
      log::warning("export {}: its guest's request fails: {}", name_, outcome.error().message);
    }
    // The front end cannot pause the guest for this, and an error would harm its file system.
    if (!outcome.is(Errc::kNoSpace) || queue.stopping) break;
    co_await sleep(loop_, kFullVolumeInterval);
    if (abandoned_) break;
  }
  --queue.under_way;
  --requests_under_way_;
  bytes_under_way_ -= chain.bytes;
  if (abandoned_) co_return;
  set_status(chain, outcome);
  queue.ring->give_back(chain);
  queue.may_have_more = true;
  catch_up_soon();
}

void Device::catch_up_soon() {
  if (!std::exchange(catching_up_, true)) tasks_.spawn(catch_up());
}

// It runs after what is already queued on the loop, so one interrupt tells of many replies.
Task<> Device::catch_up() {
  co_await yield(loop_);
  catching_up_ = false;
  if (abandoned_) co_return;
  for (auto& [index, queue] : queues_) {
    if (queue.ring && queue.ring->publish()) send_signal(queue.call);
  }
  // Queues take turns to be first, since that one may use up all the room.
  auto next = queues_.upper_bound(served_first_);
  for (std::size_t visited = 0; visited < queues_.size(); ++visited, ++next) {
    if (next == queues_.end()) next = queues_.begin();
    if (visited == 0) served_first_ = next->first;
    if (next->second.may_have_more) take_requests(next->second);
  }
  changed_.notify_all();
}

Task<bool> Device::stop(Queue& queue, std::function<bool()> given_up) {
  if (!queue.ring) co_return true;
  queue.stopping = true;
  while (queue.under_way > 0 || (queue.ring->has_leftovers() && !failed_)) {
    if (given_up()) co_return false;
    co_await changed_.wait_for(kGivingUpInterval);
  }
  if (abandoned_) co_return false;
  if (queue.ring->publish()) send_signal(queue.call);
  queue.base = queue.ring->base();
  queue.ring.reset();
  queue.own_tracking.clear();
  queue.watch.reset();
  queue.kick = UniqueFd();
  queue.stopping = false;
  failed_ = failed_ && is_running();
  co_return true;
}

void Device::freeze() {
  abandoned_ = true;
  for (auto& [index, queue] : queues_) queue.watch.reset();
}

Task<> Device::abandon() {
  freeze();
  co_await tasks_.drain();
}

}  // namespace covol::vhost
