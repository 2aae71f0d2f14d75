// A volume's stream, as the threads that make, watch and end it know it. Thread-safe. Only for the
// .cpp files of `rpc`.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "cluster/network.h"
#include "net/socket.h"

namespace covol::rpc {

// With more than this waiting for the wire, the stream ends. No sender's window comes near it.
inline constexpr std::size_t kMaxUnsentBytes = 2 * kMaxFrameBytes;

std::shared_ptr<net::Socket> make_stream_socket(UniqueFd socket);

class Stream : public std::enable_shared_from_this<Stream> {
 public:
  // From now on end() cuts this socket. False if the stream has ended.
  bool use(std::shared_ptr<net::Socket> socket);
  // The greeting is over, and the socket is the channel's alone.
  void begin();
  void end();
  [[nodiscard]] bool has_ended() const { return ended_; }

  // The handle through which a volume uses the stream.
  IncomingChannel channel();

  // For the channel: null until it has begun.
  std::shared_ptr<net::Socket> socket();
  // For the channel: `changed` is called from any thread, when the stream begins and when it ends.
  void report_to(std::function<void()> changed);

 private:
  std::mutex mutex_;
  std::shared_ptr<net::Socket> socket_;
  bool begun_ = false;
  std::atomic<bool> ended_ = false;
  std::function<void()> changed_;
};

}  // namespace covol::rpc
