#include "runtime/thread_worker.h"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "runtime/sync.h"

namespace covol {
namespace {

class ThreadWorker final : public Worker {
 public:
  explicit ThreadWorker(Loop& loop) : loop_(loop), gate_(loop), thread_([this] { serve(); }) {}

  ~ThreadWorker() override {
    change([this] { closing_ = true; });
    thread_.join();
  }

  Task<> run(std::function<void()> job) override {
    Event done(loop_);
    change([&] { jobs_.push_back({&job, &done}); });
    co_await done.wait();
  }

  void block_on(Task<> task) override {
    loop_.post([this, &task] { gate_.spawn(then_unblock(std::move(task))); });
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return unblocked_; });
    unblocked_ = false;
  }

 private:
  struct Job {
    const std::function<void()>* work;
    Event* done;
  };

  template <typename Change>
  void change(const Change& apply) {
    {
      const std::lock_guard lock(mutex_);
      apply();
    }
    changed_.notify_one();
  }

  Task<> then_unblock(Task<> task) {
    {
      // Its frame may refer to the job's stack, so it goes before the job moves on.
      Task<> running = std::move(task);
      co_await running;
    }
    change([this] { unblocked_ = true; });
  }

  void serve() {
    for (;;) {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [this] { return closing_ || !jobs_.empty(); });
      if (jobs_.empty()) return;
      const Job job = jobs_.front();
      jobs_.pop_front();
      lock.unlock();
      (*job.work)();
      loop_.post([done = job.done] { done->set(); });
    }
  }

  Loop& loop_;
  Gate gate_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Job> jobs_;
  bool unblocked_ = false;
  bool closing_ = false;
  std::thread thread_;
};

}  // namespace

std::unique_ptr<Worker> make_thread_worker(Loop& loop) {
  return std::make_unique<ThreadWorker>(loop);
}

}  // namespace covol
