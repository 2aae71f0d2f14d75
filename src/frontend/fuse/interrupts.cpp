#include "frontend/fuse/interrupts.h"

#include <cerrno>

#include "frontend/fuse/doom.h"

namespace covol::fuse {
namespace {

constexpr Duration kRound = std::chrono::milliseconds(200);
// A call of the client cannot be cancelled, and the kernel's bounds no longer count it.
constexpr std::size_t kMaxAbandoned = 4096;

}  // namespace

Interrupts::Wait::Wait(Interrupts& interrupts, fuse_req_t request)
    : interrupts_(interrupts),
      request_(request),
      round_(interrupts.round_),
      place_(interrupts.waits_.insert(interrupts.waits_.end(), this)) {
  if (interrupts.gate_.running() == 0) interrupts.gate_.spawn(interrupts.watch());
}

Interrupts::Wait::~Wait() {
  if (interrupted()) {
    --interrupts_.abandoned_;
  } else {
    interrupts_.waits_.erase(place_);
  }
}

Task<> Interrupts::stop() {
  stopping_.set();
  co_await gate_.drain();
}

Task<> Interrupts::watch() {
  std::unique_ptr<Worker> worker;
  while (!waits_.empty() && !stopping_.is_set()) {
    co_await stopping_.wait_for(kRound);
    std::set<pid_t> threads = overdue_threads();
    if (!threads.empty()) {
      if (!worker) worker = loop_.make_worker();
      std::function<void()> job = [&threads] {
        std::erase_if(threads, [](pid_t thread) { return !is_doomed(thread); });
      };
      co_await worker->run(std::move(job));
      interrupt(threads);
    }
    ++round_;
  }
}

std::set<pid_t> Interrupts::overdue_threads() const {
  std::set<pid_t> threads;
  for (const Wait* wait : waits_) {
    if (wait->round_ == round_) break;
    threads.insert(fuse_req_ctx(wait->request_)->pid);
  }
  threads.erase(0);  // The kernel itself, or a thread outside our PID namespace.
  return threads;
}

void Interrupts::interrupt(const std::set<pid_t>& threads) {
  for (auto next = waits_.begin(); next != waits_.end() && abandoned_ < kMaxAbandoned;) {
    Wait& wait = **next++;
    if (wait.round_ == round_) break;
    if (!threads.contains(fuse_req_ctx(wait.request_)->pid)) continue;
    waits_.erase(wait.place_);
    ++abandoned_;
    fuse_reply_err(std::exchange(wait.request_, nullptr), EINTR);
  }
}

}  // namespace covol::fuse
