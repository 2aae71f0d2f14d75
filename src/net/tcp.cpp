#include "net/tcp.h"

#include <fmt/core.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <cerrno>
#include <memory>
#include <set>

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

const sockaddr* name_of(const Endpoint& endpoint) {
  return reinterpret_cast<const sockaddr*>(endpoint.data());
}

socklen_t length_of(const Endpoint& endpoint) { return static_cast<socklen_t>(endpoint.size()); }

}  // namespace

Result<std::vector<Endpoint>> resolve(const std::string& address, bool may_block) {
  const std::size_t colon = address.rfind(':');
  if (colon == std::string::npos) return Error{Errc::kInvalidArgument, "it has no port"};
  std::string host = address.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  hints.ai_flags = AI_NUMERICSERV | (may_block ? 0 : AI_NUMERICHOST);
  addrinfo* found = nullptr;
  const int code = ::getaddrinfo(host.c_str(), address.c_str() + colon + 1, &hints, &found);
  if (code != 0) return Error{Errc::kNotFound, ::gai_strerror(code)};
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, ::freeaddrinfo);

  std::vector<Endpoint> endpoints;
  for (const addrinfo* choice = found; choice != nullptr; choice = choice->ai_next) {
    const auto* first = reinterpret_cast<const std::byte*>(choice->ai_addr);
    endpoints.emplace_back(first, first + choice->ai_addrlen);
  }
  return endpoints;
}

Result<std::vector<UniqueFd>> listen_on_address(const std::string& address) {
  const Result<std::vector<Endpoint>> endpoints = resolve(address, true);
  if (!endpoints.ok()) return endpoints.error().within(fmt::format("cannot listen on {}", address));
  std::vector<UniqueFd> sockets;
  Error failure;
  for (const Endpoint& endpoint : std::set(endpoints->begin(), endpoints->end())) {
    const int family = name_of(endpoint)->sa_family;
    UniqueFd socket(::socket(family, SOCK_STREAM, 0));
    if (prepare_socket(socket) && set_option(socket.get(), SOL_SOCKET, SO_REUSEADDR) &&
        (family != AF_INET6 || set_option(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY)) &&
        ::bind(socket.get(), name_of(endpoint), length_of(endpoint)) == 0 &&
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
  UniqueFd socket(::socket(name_of(endpoint)->sa_family, SOCK_STREAM, 0));
  if (!prepare_socket(socket)) return UniqueFd();
  tune(socket);
  if (::connect(socket.get(), name_of(endpoint), length_of(endpoint)) == 0) return socket;
  return errno == EINPROGRESS ? std::move(socket) : UniqueFd();
}

void limit_stalls([[maybe_unused]] int socket, [[maybe_unused]] Duration limit) {
#ifdef TCP_USER_TIMEOUT
  set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT,
             static_cast<int>(limit / std::chrono::milliseconds(1)));
#endif
}

}  // namespace covol::net
