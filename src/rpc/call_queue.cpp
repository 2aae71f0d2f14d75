#include "rpc/call_queue.h"

namespace covol::rpc {

using Handler = std::function<void(bool)>;

CallQueue::CallQueue(std::unique_ptr<grpc::CompletionQueue> queue)
    : queue_(std::move(queue)), thread_([this] { serve(); }) {}

void CallQueue::stop() {
  if (!thread_.joinable()) return;
  std::unique_lock lock(mutex_);
  idle_.wait(lock, [this] { return pending_ == 0; });
  lock.unlock();
  queue_->Shutdown();
  thread_.join();
}

void* CallQueue::then(Handler handler) {
  const std::scoped_lock lock(mutex_);
  ++pending_;
  return std::make_unique<Handler>(std::move(handler)).release();
}

void CallQueue::serve() {
  void* tag = nullptr;
  bool ok = false;
  while (queue_->Next(&tag, &ok)) {
    std::unique_ptr<Handler> handler(static_cast<Handler*>(tag));
    (*handler)(ok);
    handler.reset();
    const std::scoped_lock lock(mutex_);
    if (--pending_ == 0) idle_.notify_all();
  }
}

}  // namespace covol::rpc
