// A Channel on a gRPC stream, for either end. Only for the .cpp files of `rpc`.
#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <optional>

#include "cluster/network.h"
#include "covol/peer/v1/peer.pb.h"
#include "rpc/call_queue.h"
#include "runtime/sync.h"

namespace covol::rpc {

// Metadata of calls between nodes.
inline constexpr const char* kProtocolKey = "covol-protocol";
inline constexpr const char* kVolumeKey = "covol-volume";
inline constexpr const char* kLaneKey = "covol-lane";

// A message holds one frame, or several that come to less than this.
inline constexpr std::size_t kBatchBytes = 1 * kMiB;
inline constexpr int kMaxPeerMessageBytes = kMaxFrameBytes + kBatchBytes;

// One call of OpenChannel. Destroying it ends the call.
class Wire {
 public:
  virtual ~Wire() = default;

  virtual void read(peer::v1::Frames& frames, void* tag) = 0;
  virtual void write(const peer::v1::Frames& frames, void* tag) = 0;
  virtual void cancel() = 0;
};

// Shared between a volume's loop and the queue's thread, which neither waits for.
class Stream : public std::enable_shared_from_this<Stream> {
 public:
  explicit Stream(CallQueue& queue) : queue_(queue) {}

  // Replaces the wire, before begin(). False if the stream has ended.
  bool use(std::shared_ptr<Wire> wire);
  // The wire's call has started: frames may flow.
  void begin();
  // Frames that have arrived can still be received.
  void end();

  // The handle through which a volume uses the stream.
  IncomingChannel channel();

 private:
  class Owner;
  class BoundChannel;

  void send(Bytes frame);
  static Task<std::optional<Bytes>> receive(std::shared_ptr<Stream> stream, Loop& loop);
  // Nothing if the reader need not wait.
  std::optional<Future<bool>> next_change(Loop& loop);
  std::optional<Bytes> take_frame();
  void close();

  // With the mutex held.
  void read_next();
  void write_next();
  void end_locked();
  void wake_reader();

  void on_read(bool ok);
  void on_written(bool ok);

  CallQueue& queue_;
  std::mutex mutex_;
  std::shared_ptr<Wire> wire_;
  bool may_write_ = false;  // The call has started, and no write is under way or has failed.
  bool ended_ = false;
  peer::v1::Frames reading_;
  std::deque<Bytes> received_;
  std::deque<Bytes> unsent_;
  std::function<void()> wake_;
};

}  // namespace covol::rpc
