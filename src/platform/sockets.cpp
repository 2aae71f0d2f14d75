#include "platform/sockets.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <netdb.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <cerrno>
#include <memory>

#include "platform/files.h"

namespace covol {

Result<std::vector<Endpoint>> resolve_address(const std::string& address, bool may_block) {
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
    const Bytes bytes(first, first + choice->ai_addrlen);
    if (std::ranges::count(endpoints, bytes, &Endpoint::bytes) == 0) endpoints.push_back({bytes});
  }
  return endpoints;
}

Status check_can_listen(const std::string& address) {
  const Result<std::vector<Endpoint>> endpoints = resolve_address(address, true);
  if (!endpoints.ok()) return endpoints.error().within(fmt::format("cannot listen on {}", address));
  Status outcome;
  for (const Endpoint& endpoint : *endpoints) {
    const UniqueFd socket(::socket(endpoint.name()->sa_family, SOCK_STREAM, 0));
    const int on = 1;
    if (socket.valid() &&
        ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
        ::bind(socket.get(), endpoint.name(), endpoint.length()) == 0) {
      return {};
    }
    const bool missing = errno == EADDRNOTAVAIL || errno == EAFNOSUPPORT || errno == ENODEV;
    Error error = error_from_errno("listen on", address);
    if (missing) error.code = Errc::kNotFound;
    // Of a name's several addresses, one that is in use matters more than one that is missing.
    if (outcome.ok() || !missing) outcome = error;
  }
  return outcome;
}

Status knock_on_unix_socket(const std::string& path) {
  sockaddr_un name{};
  name.sun_family = AF_UNIX;
  if (path.size() >= sizeof name.sun_path) {
    return Error{Errc::kNameTooLong,
                 fmt::format("{} is too long for a socket; choose a path of at most {} bytes", path,
                             sizeof name.sun_path - 1)};
  }
  path.copy(name.sun_path, path.size());
  const UniqueFd socket(::socket(AF_UNIX, SOCK_STREAM, 0));
  if (!socket.valid() || ::fcntl(socket.get(), F_SETFL, O_NONBLOCK) != 0) {
    return error_from_errno("connect to", path);
  }
  const int code = ::connect(socket.get(), reinterpret_cast<const sockaddr*>(&name), sizeof name);
  // A full queue of callers still means that somebody listens.
  if (code == 0 || errno == EAGAIN) return {};
  const bool absent = errno == ENOENT || errno == ECONNREFUSED;
  Error error = error_from_errno("connect to", path);
  if (absent) error.code = Errc::kUnreachable;
  return error;
}

}  // namespace covol
