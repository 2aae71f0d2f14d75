#include "net/tcp.h"

#include <fmt/core.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <cerrno>

namespace covol::net {
namespace {

// With the system's usual probes, a host that has died loses its connections in two minutes.
constexpr int kKeepAliveIdleSeconds = 30;
constexpr int kKeepAliveIntervalSeconds = 10;

bool set_option(int socket, int level, int name, int value = 1) {
  return ::setsockopt(socket, level, name, &value, sizeof value) == 0;
}

void tune(const UniqueFd& socket) {
  set_option(socket.get(), IPPROTO_TCP, TCP_NODELAY);
  set_option(socket.get(), SOL_SOCKET, SO_KEEPALIVE);
#ifdef TCP_KEEPIDLE
  set_option(socket.get(), IPPROTO_TCP, TCP_KEEPIDLE, kKeepAliveIdleSeconds);
  set_option(socket.get(), IPPROTO_TCP, TCP_KEEPINTVL, kKeepAliveIntervalSeconds);
#endif
}

}  // namespace

Result<std::vector<UniqueFd>> listen_on_address(const std::string& address) {
  const Result<std::vector<Endpoint>> endpoints = resolve_address(address, true);
  if (!endpoints.ok()) return endpoints.error().within(fmt::format("cannot listen on {}", address));
  std::vector<UniqueFd> sockets;
  Error failure;
  for (const Endpoint& endpoint : *endpoints) {
    const int family = endpoint.name()->sa_family;
    UniqueFd socket(::socket(family, SOCK_STREAM, 0));
    if (prepare_socket(socket) && set_option(socket.get(), SOL_SOCKET, SO_REUSEADDR) &&
        (family != AF_INET6 || set_option(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY)) &&
        ::bind(socket.get(), endpoint.name(), endpoint.length()) == 0 &&
        ::listen(socket.get(), SOMAXCONN) == 0) {
      sockets.push_back(std::move(socket));
      continue;
    }
    const bool missing = errno == EADDRNOTAVAIL || errno == EAFNOSUPPORT;
    failure = error_from_errno("listen on", address);
    if (!missing) return failure;
  }
  if (sockets.empty()) return failure;
  return sockets;
}

Result<UniqueFd> accept_tcp(int listener, std::string_view who) {
  Result<UniqueFd> accepted = accept_caller(listener, who);
  if (accepted.ok() && accepted->valid()) tune(*accepted);
  return accepted;
}

UniqueFd start_connecting(const Endpoint& endpoint) {
  UniqueFd socket(::socket(endpoint.name()->sa_family, SOCK_STREAM, 0));
  if (!prepare_socket(socket)) return UniqueFd();
  tune(socket);
  if (::connect(socket.get(), endpoint.name(), endpoint.length()) == 0) return socket;
  return errno == EINPROGRESS ? std::move(socket) : UniqueFd();
}

void limit_stalls([[maybe_unused]] int socket, [[maybe_unused]] Duration limit) {
#ifdef TCP_USER_TIMEOUT
  set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT,
             static_cast<int>(limit / std::chrono::milliseconds(1)));
#endif
}

}  // namespace covol::net
