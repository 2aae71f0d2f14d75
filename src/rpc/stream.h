// A Channel on a gRPC stream, for either end. Only for the .cpp files of `rpc`.
#pragma once

#include <grpcpp/support/byte_buffer.h>

#include <deque>
#include <memory>
#include <mutex>
#include <optional>

#include "cluster/network.h"
#include "rpc/call_queue.h"
#include "runtime/sync.h"

namespace covol::rpc {

// A message holds one frame, or several that come to less than this.
inline constexpr std::size_t kBatchBytes = 1 * kMiB;
inline constexpr int kMaxPeerMessageBytes = kMaxFrameBytes + kBatchBytes;
// With this much waiting for the reader, nothing more is taken from the wire.
inline constexpr std::size_t kMaxUnreadBytes = 4 * kMiB;
// With more than this waiting for the wire, the stream ends. No sender's window comes near it.
inline constexpr std::size_t kMaxUnsentBytes = 2 * kMaxFrameBytes;

// One call of OpenChannel. Destroying it ends the call.
class Wire {
 public:
  virtual ~Wire() = default;

  virtual void read(grpc::ByteBuffer& message, void* tag) = 0;
  virtual void write(const grpc::ByteBuffer& message, void* tag) = 0;
  virtual void cancel() = 0;
};

// Shared between a volume's loop and the queue's thread, which neither waits for.
class Stream : public std::enable_shared_from_this<Stream> {
 public:
  explicit Stream(CallQueue& queue) : queue_(queue) {}

  // Once, before begin(). False if the stream has ended.
  bool use(std::shared_ptr<Wire> wire);
  // The wire's call has started: frames may flow.
  void begin();
  // Frames that have arrived can still be received.
  void end();
  bool has_ended();

  // The handle through which a volume uses the stream.
  IncomingChannel channel();

 private:
  class Owner;
  class BoundChannel;

  class Backlog {
   public:
    void push(Bytes frame);
    Bytes pop();
    // As many frames as go in one message.
    std::vector<Bytes> pop_batch();
    [[nodiscard]] bool empty() const { return frames_.empty(); }
    [[nodiscard]] std::size_t size_bytes() const { return size_bytes_; }

   private:
    std::deque<Bytes> frames_;
    std::size_t size_bytes_ = 0;
  };

  void send(Bytes frame);
  static Task<std::optional<Bytes>> receive(std::shared_ptr<Stream> stream, Loop& loop);
  // Nothing if the reader need not wait.
  std::optional<Future<bool>> next_change(Loop& loop);
  std::optional<Bytes> take_frame();
  void close();

  // With the mutex held.
  void read_next();
  void end_locked();
  void wake_reader();
  // Releases the mutex, as gRPC encrypts and sends on the caller's thread.
  void write_next(std::unique_lock<std::mutex> lock);

  void on_read(bool ok);
  void on_written(bool ok);

  CallQueue& queue_;
  std::mutex mutex_;
  std::shared_ptr<Wire> wire_;
  bool may_write_ = false;  // The call has started, and no write is under way or has failed.
  bool may_read_ = false;   // The call has started, and no read is under way.
  bool ended_ = false;
  grpc::ByteBuffer reading_;  // Belongs to the read under way.
  Backlog received_;
  Backlog unsent_;
  std::function<void()> wake_;
};

}  // namespace covol::rpc
