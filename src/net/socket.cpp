#include "net/socket.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>

#include "base/log.h"

namespace covol::net {
namespace {

using Needs = Progress::Needs;

constexpr std::size_t kTlsRecordBytes = 16 * kKiB;

Progress after_system_call(ssize_t result, std::size_t offered, Needs to_go_on) {
  if (result > 0) {
    const auto count = static_cast<std::size_t>(result);
    // Trying again after a short transfer would only cost another call.
    return {count, count < offered ? to_go_on : Needs::kNothing};
  }
  const bool passing = result < 0 && (errno == EAGAIN || errno == EINTR);
  return {0, passing ? to_go_on : Needs::kEnded};
}

bool has_ended_or(int fd, short events) {
  pollfd watched{.fd = fd, .events = events, .revents = 0};
  return ::poll(&watched, 1, 0) > 0;
}

}  // namespace

void Socket::FreeTls::operator()(ssl_st* tls) const { SSL_free(tls); }

Progress Socket::after_tls_call(int result, std::size_t count) {
  if (result == 1) return {count};
  const int error = SSL_get_error(tls_.get(), result);
  if (error == SSL_ERROR_WANT_READ) return {0, Needs::kReadable};
  if (error == SSL_ERROR_WANT_WRITE) return {0, Needs::kWritable};
  tls_failed_ = error != SSL_ERROR_ZERO_RETURN;
  if (const char* reason = ERR_reason_error_string(ERR_peek_last_error())) {
    log::debug("a TLS connection has failed: {}", reason);
  }
  ERR_clear_error();
  return {0, Needs::kEnded};
}

bool Socket::begin_tls(const TlsContext& context) {
  tls_.reset(SSL_new(context.get()));
  if (!tls_ || buffer_bytes_ == 0) return tls_ && SSL_set_fd(tls_.get(), fd()) == 1;
  // OpenSSL's own reading ahead moves the whole rest of its buffer after each record.
  SSL_set_read_ahead(tls_.get(), 0);
  BIO* buffers = BIO_new(BIO_f_buffer());
  if (buffers == nullptr) return false;
  SSL_set_bio(tls_.get(), buffers, buffers);
  BIO* socket = BIO_new_socket(fd(), BIO_NOCLOSE);
  return socket != nullptr && BIO_push(buffers, socket) != nullptr &&
         BIO_set_buffer_size(buffers, static_cast<long>(buffer_bytes_)) == 1;
}

Progress Socket::accept_tls(const TlsContext& context) {
  ERR_clear_error();
  if (!tls_) tls_failed_ = !begin_tls(context);
  if (tls_failed_) return {0, Needs::kEnded};
  return after_tls_call(SSL_accept(tls_.get()), 0);
}

Progress Socket::connect_tls(const TlsContext& context, const std::string& host) {
  ERR_clear_error();
  if (!tls_) tls_failed_ = !begin_tls(context) || SSL_set1_host(tls_.get(), host.c_str()) != 1;
  if (tls_failed_) return {0, Needs::kEnded};
  return after_tls_call(SSL_connect(tls_.get()), 0);
}

Progress Socket::peek(std::byte& next) const {
  return after_system_call(::recv(fd(), &next, 1, MSG_PEEK), 1, Needs::kReadable);
}

bool Socket::has_buffered_input() const {
  return tls_ && (SSL_has_pending(tls_.get()) == 1 || BIO_pending(SSL_get_rbio(tls_.get())) > 0);
}

Progress::Needs Socket::flush() {
  if (tls_failed_) return Needs::kEnded;
  BIO* out = tls_ ? SSL_get_wbio(tls_.get()) : nullptr;
  if (out == nullptr || BIO_flush(out) == 1) return Needs::kNothing;
  return BIO_should_retry(out) != 0 ? Needs::kWritable : Needs::kEnded;
}

std::optional<Principal> Socket::peer() const {
  X509* certificate = tls_ ? SSL_get0_peer_certificate(tls_.get()) : nullptr;
  return certificate != nullptr ? holder_of(certificate) : std::nullopt;
}

Progress Socket::read(ByteSpan room) {
  if (tls_failed_ || silent_) return {0, Needs::kEnded};
  if (!tls_) {
    const ssize_t result = ::recv(fd(), room.data(), room.size(), 0);
    return after_system_call(result, room.size(), Needs::kReadable);
  }
  ERR_clear_error();
  std::size_t count = 0;
  const int result = SSL_read_ex(tls_.get(), room.data(), room.size(), &count);
  return after_tls_call(result, count);
}

Progress Socket::write(std::span<const ByteView> pieces) {
  INVARIANT(!pieces.empty() && pieces.size() <= kMaxPieces);
  if (tls_failed_ || silent_) return {0, Needs::kEnded};
  if (tls_) return write_tls(pieces);
  std::array<iovec, kMaxPieces> vectors{};
  msghdr message{};
  message.msg_iov = vectors.data();
  std::size_t offered = 0;
  for (const ByteView piece : pieces) {
    vectors[message.msg_iovlen++] = {const_cast<std::byte*>(piece.data()), piece.size()};
    offered += piece.size();
  }
  return after_system_call(::sendmsg(fd(), &message, MSG_NOSIGNAL), offered, Needs::kWritable);
}

Progress Socket::write_tls(std::span<const ByteView> pieces) {
  ByteView bytes = pieces.front();
  if (bytes.size() < kTlsRecordBytes) {
    record_.clear();
    for (const ByteView piece : pieces) {
      const ByteView part = piece.first(std::min(piece.size(), kTlsRecordBytes - record_.size()));
      record_.insert(record_.end(), part.begin(), part.end());
    }
    bytes = record_;
  }
  ERR_clear_error();
  std::size_t count = 0;
  const int result = SSL_write_ex(tls_.get(), bytes.data(), bytes.size(), &count);
  return after_tls_call(result, count);
}

bool Socket::has_hung_up() const { return has_ended_or(fd(), 0); }

bool Socket::has_stopped_sending() const {
#ifdef POLLRDHUP
  return has_ended_or(fd(), POLLRDHUP);
#else
  return has_hung_up();
#endif
}

void Socket::cut() const {
  if (!silent_) ::shutdown(fd(), SHUT_RDWR);
}

void Socket::say_goodbye() {
  if (!tls_ || tls_failed_ || silent_) return;
  SSL_shutdown(tls_.get());
  ERR_clear_error();
}

}  // namespace covol::net
