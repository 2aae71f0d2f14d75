// A connected socket that never blocks, in the clear or under TLS. One thread uses it at a time.
#pragma once

#include <memory>

#include "net/tls.h"
#include "platform/files.h"

struct ssl_st;

namespace covol::net {

struct Progress {
  // What must happen before another call can do more.
  enum class Needs : std::uint8_t { kNothing, kReadable, kWritable, kEnded };

  std::size_t count = 0;
  Needs needs = Needs::kNothing;
};

class Socket {
 public:
  static constexpr std::size_t kMaxPieces = 128;

  // With `buffer_bytes`, TLS moves many records in each system call, and writes need a flush().
  explicit Socket(UniqueFd socket, std::size_t buffer_bytes = 0)
      : socket_(std::move(socket)), buffer_bytes_(buffer_bytes) {}

  [[nodiscard]] int fd() const { return socket_.get(); }
  // Before TLS. Nothing else may follow.
  UniqueFd release() { return std::move(socket_); }

  Progress read(ByteSpan room);
  // Of at most kMaxPieces, none empty. A call after a wait must offer at least the same bytes.
  Progress write(std::span<const ByteView> pieces);
  Progress::Needs flush();
  // Whether a read may give more although the socket is not readable.
  [[nodiscard]] bool has_buffered_input() const;
  // Before TLS. The byte stays to be read.
  Progress peek(std::byte& next) const;

  // Call one of these until it needs nothing; the other end is then one that the context admits.
  Progress accept_tls(const TlsContext& context);
  // Its certificate is valid for `host`, too.
  Progress connect_tls(const TlsContext& context, const std::string& host);
  // Whose certificate it has accepted.
  [[nodiscard]] std::optional<Principal> peer() const;

  // Without reading what the client has sent before.
  [[nodiscard]] bool has_hung_up() const;
  // Also true of a client that still waits for its replies. Over TCP, one that has closed its
  // socket looks just the same.
  [[nodiscard]] bool has_stopped_sending() const;
  // Makes every wait end, and writes fail.
  void cut() const;
  // Reads and writes fail from now on, and the other end sees nothing, not even a cut().
  void fall_silent() { silent_ = true; }
  [[nodiscard]] bool is_silent() const { return silent_; }
  // Tells a TLS client that nothing is missing, if that needs no wait.
  void say_goodbye();

 private:
  struct FreeTls {
    void operator()(ssl_st* tls) const;
  };

  bool begin_tls(const TlsContext& context);
  Progress write_tls(std::span<const ByteView> pieces);
  Progress after_tls_call(int result, std::size_t count);

  UniqueFd socket_;
  std::size_t buffer_bytes_;
  std::unique_ptr<ssl_st, FreeTls> tls_;
  bool tls_failed_ = false;
  bool silent_ = false;
  Bytes record_;  // Small pieces, joined.
};

}  // namespace covol::net
