#include "runtime/event_loop.h"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <random>
#include <unordered_map>

#include "platform/clock.h"
#include "runtime/roll_call.h"
#include "runtime/sync.h"
#include "runtime/thread_worker.h"
#include "runtime/turns.h"

namespace covol {
namespace {

namespace asio = boost::asio;

class AsioFdWatch final : public FdWatch {
 public:
  AsioFdWatch(asio::io_context& context, Turns& turns, int fd)
      : descriptor_(context, fd), turns_(turns) {}
  ~AsioFdWatch() override {
    *alive_ = false;
    descriptor_.release();
  }

  void when_readable(std::function<void()> ready) override {
    wait(Descriptor::wait_read, std::move(ready));
  }
  void when_writable(std::function<void()> ready) override {
    wait(Descriptor::wait_write, std::move(ready));
  }

 private:
  using Descriptor = asio::posix::basic_stream_descriptor<asio::io_context::executor_type>;

  // Asio arms the descriptor afresh for each wait, which is what makes it level-triggered.
  void wait(Descriptor::wait_type type, std::function<void()> ready) {
    descriptor_.async_wait(type, [alive = alive_, &turns = turns_,
                                  call = std::move(ready)](boost::system::error_code) {
      if (!*alive) return;
      const TimePoint began = boot_clock_now();
      call();
      turns.note_work(began);
    });
  }

  Descriptor descriptor_;
  Turns& turns_;
  std::shared_ptr<bool> alive_ = std::make_shared<bool>(true);
};

std::mt19937_64 seeded_generator() {
  std::random_device device;
  std::seed_seq seed{device(), device(), device(), device(), device(), device()};
  return std::mt19937_64(seed);
}

Task<> then_quit(EventLoop& loop, Task<> task) {
  co_await yield(loop);
  co_await task;
  loop.quit();
}

}  // namespace

struct EventLoop::State {
  asio::io_context context{1};
  asio::executor_work_guard<asio::io_context::executor_type> keep_running{context.get_executor()};
  std::unordered_map<TimerId, asio::steady_timer> timers;
  std::uint64_t timers_started = 0;
  std::mt19937_64 generator = seeded_generator();
  Turns turns{[this](Turns::Function function) { asio::post(context, std::move(function)); }};
};

EventLoop::EventLoop() : state_(std::make_unique<State>()) {}
EventLoop::~EventLoop() = default;

void EventLoop::run() {
  const RollEntry entry(*this);
  state_->context.run();
  state_->context.restart();
  state_->turns.set_halted(false);
}

void EventLoop::quit() {
  state_->turns.set_halted(true);
  state_->context.stop();
}

void EventLoop::run_until_done(Task<> task) {
  Gate gate(*this);
  gate.spawn(then_quit(*this, std::move(task)));
  while (gate.running() > 0) run();
}

std::unique_ptr<FdWatch> EventLoop::watch(int fd) {
  return std::make_unique<AsioFdWatch>(state_->context, state_->turns, fd);
}

void EventLoop::set_poll_limit(Duration limit) {
  post([this, limit] { state_->turns.polling().set_limit(limit); });
}

void EventLoop::note_deep_queue() { state_->turns.polling().note_deep_queue(); }

TimePoint EventLoop::now() const { return boot_clock_now(); }

WallTime EventLoop::wall_time() const { return std::chrono::system_clock::now(); }

std::uint64_t EventLoop::random() { return state_->generator(); }

void EventLoop::post(std::function<void()> function) {
  if (state_->context.get_executor().running_in_this_thread()) {
    state_->turns.add(std::move(function));
  } else {
    state_->turns.mail(std::move(function));
  }
}

void EventLoop::resume_soon(std::coroutine_handle<> coroutine) {
  post([coroutine] { coroutine.resume(); });
}

TimerId EventLoop::start_timer(Duration delay, std::function<void()> function) {
  const TimerId id{++state_->timers_started};
  auto& timer = state_->timers.try_emplace(id, state_->context, delay).first->second;
  timer.async_wait([this, id, call = std::move(function)](boost::system::error_code) {
    // Absent when cancelled, even if it had already expired by then.
    if (state_->timers.erase(id) > 0) call();
  });
  return id;
}

void EventLoop::cancel_timer(TimerId timer) { state_->timers.erase(timer); }

std::unique_ptr<Worker> EventLoop::make_worker() { return make_thread_worker(*this); }

}  // namespace covol
