#include "frontend/nbd/listeners.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <memory>

#include "platform/sockets.h"

namespace covol::nbd {
namespace {

namespace fs = std::filesystem;

constexpr auto kSocketFolderMode = static_cast<fs::perms>(0755);
constexpr mode_t kOwnerMode = 0600;
constexpr mode_t kGroupMode = 0660;
// With the system's usual probes, a host that has died loses its connections in two minutes.
constexpr int kKeepAliveIdleSeconds = 30;
constexpr int kKeepAliveIntervalSeconds = 10;

bool set_option(const UniqueFd& socket, int level, int name, int value = 1) {
  return ::setsockopt(socket.get(), level, name, &value, sizeof value) == 0;
}

bool prepare(const UniqueFd& socket) {
  return socket.valid() && ::fcntl(socket.get(), F_SETFL, O_NONBLOCK) == 0 &&
         ::fcntl(socket.get(), F_SETFD, FD_CLOEXEC) == 0;
}

Result<UniqueFd> reserve(const std::string& path) {
  const Error taken{Errc::kConflict,
                    fmt::format("another covold or program is already serving {}", path)};
  std::error_code ignored;
  const fs::file_status found = fs::symlink_status(path, ignored);
  if (fs::exists(found) && !fs::is_socket(found)) {
    return Error{Errc::kExists, fmt::format("{} exists and is not a socket", path)};
  }
  const Status knocked = knock_on_unix_socket(path);
  if (knocked.ok()) return taken;
  if (!knocked.is(Errc::kUnreachable)) return knocked.error();
  const Status made = make_folder(fs::path(path).parent_path(), kSocketFolderMode);
  if (!made.ok()) return made.error();
  Result<UniqueFd> lock = lock_file(path + ".lock");
  if (lock.is(Errc::kConflict)) return taken;
  return lock;
}

}  // namespace

Result<UnixListener> listen_on_path(const std::string& path, std::optional<std::uint32_t> group) {
  Result<UniqueFd> lock = reserve(path);
  if (!lock.ok()) return lock.error();
  ::unlink(path.c_str());
  sockaddr_un name{};
  name.sun_family = AF_UNIX;
  path.copy(name.sun_path, sizeof name.sun_path - 1);
  UniqueFd socket(::socket(AF_UNIX, SOCK_STREAM, 0));
  if (!prepare(socket) ||
      ::bind(socket.get(), reinterpret_cast<const sockaddr*>(&name), sizeof name) != 0) {
    return error_from_errno("listen on", path);
  }
  // Nobody can connect before listen(), so the permissions are in time.
  if ((group && ::chown(path.c_str(), static_cast<uid_t>(-1), *group) != 0) ||
      ::chmod(path.c_str(), group ? kGroupMode : kOwnerMode) != 0) {
    return error_from_errno("set the group and permissions of", path);
  }
  if (::listen(socket.get(), SOMAXCONN) != 0) return error_from_errno("listen on", path);
  return UnixListener{std::move(*lock), std::move(socket)};
}

Result<std::vector<UniqueFd>> listen_on_address(const std::string& address) {
  const std::size_t colon = address.rfind(':');
  if (colon == std::string::npos) {
    return Error{Errc::kInvalidArgument, fmt::format("{} has no port", address)};
  }
  std::string host = address.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  hints.ai_flags = AI_NUMERICSERV;
  addrinfo* found = nullptr;
  const int code = ::getaddrinfo(host.c_str(), address.c_str() + colon + 1, &hints, &found);
  if (code != 0) {
    return Error{Errc::kNotFound,
                 fmt::format("cannot listen on {}: {}", address, ::gai_strerror(code))};
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, ::freeaddrinfo);

  std::vector<UniqueFd> sockets;
  Error failure;
  for (const addrinfo* choice = found; choice != nullptr; choice = choice->ai_next) {
    UniqueFd socket(::socket(choice->ai_family, SOCK_STREAM, 0));
    if (prepare(socket) && set_option(socket, SOL_SOCKET, SO_REUSEADDR) &&
        (choice->ai_family != AF_INET6 || set_option(socket, IPPROTO_IPV6, IPV6_V6ONLY)) &&
        ::bind(socket.get(), choice->ai_addr, choice->ai_addrlen) == 0 &&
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

Result<UniqueFd> accept_client(int listener, bool tcp) {
  UniqueFd socket(::accept(listener, nullptr, nullptr));
  if (!socket.valid() && (errno == EAGAIN || errno == EINTR || errno == ECONNABORTED)) {
    return socket;
  }
  if (!prepare(socket)) return error_from_errno("accept", "an NBD client");
  if (tcp) {
    set_option(socket, IPPROTO_TCP, TCP_NODELAY);
    set_option(socket, SOL_SOCKET, SO_KEEPALIVE);
#ifdef TCP_KEEPIDLE
    set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, kKeepAliveIdleSeconds);
    set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, kKeepAliveIntervalSeconds);
#endif
  }
  return socket;
}

}  // namespace covol::nbd
