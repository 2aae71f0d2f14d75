#include "runtime/loop_thread.h"

namespace covol {
namespace {

Task<> drain_and_quit(Inbox& inbox, EventLoop& loop) {
  co_await inbox.drain();
  loop.quit();
}

}  // namespace

void LoopThread::join() {
  if (!thread_.joinable()) return;
  Inbox last(loop_);
  last.submit(drain_and_quit(inbox_, loop_));
  thread_.join();
}

}  // namespace covol
