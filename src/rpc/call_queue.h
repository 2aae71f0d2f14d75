// Completions of asynchronous gRPC operations. Only for the .cpp files of `rpc`.
//
// gRPC's callback API would do the same, but its threads sleep for 100 ms after each idle second,
// which the first request after a pause would have to wait out.
#pragma once

#include <grpcpp/completion_queue.h>

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

namespace covol::rpc {

class CallQueue {
 public:
  explicit CallQueue(std::unique_ptr<grpc::CompletionQueue> queue);
  ~CallQueue() { stop(); }

  // Waits for the operations under way, and for those that their handlers start.
  void stop();

  grpc::CompletionQueue& queue() { return *queue_; }
  // From any thread. Give the result to exactly one operation. The handler runs on the queue's own
  // thread and must not block.
  void* then(std::function<void(bool ok)> handler);

 private:
  void serve();

  std::unique_ptr<grpc::CompletionQueue> queue_;
  std::mutex mutex_;
  std::condition_variable idle_;
  std::size_t pending_ = 0;
  std::thread thread_;
};

}  // namespace covol::rpc
