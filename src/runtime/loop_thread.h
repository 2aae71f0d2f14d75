#pragma once

#include <thread>

#include "runtime/event_loop.h"
#include "runtime/inbox.h"

namespace covol {

// An EventLoop with a thread that serves it.
class LoopThread {
 public:
  LoopThread() : thread_([this] { loop_.run(); }) {}
  ~LoopThread() { join(); }

  // Waits for the inbox's tasks to end, then ends the thread. What is posted later never runs.
  void join();

  EventLoop& loop() { return loop_; }
  Inbox& inbox() { return inbox_; }

 private:
  EventLoop loop_;
  Inbox inbox_{loop_};
  std::thread thread_;
};

}  // namespace covol
