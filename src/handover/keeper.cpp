// The keeper stands in for systemd's descriptor store. It serves daemons of later releases too, so
// its packets never change: "+NAME" with a descriptor, and "-NAME". To a daemon that connects it
// sends all that it holds, and then ".".
#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <climits>

#include "handover/custodian.h"
#include "handover/packets.h"
#include "platform/listening.h"

namespace covol::handover {
namespace {

// For the next daemon. Then its clients get errors; by then the other nodes have evicted this one.
constexpr int kKeeperPatienceMs = 10'000;
constexpr timeval kKeeperAnswerLimit{.tv_sec = 2};
constexpr const char* kEndOfList = ".";

// By way of its folder's descriptor, since the path may be too long for a socket's.
class KeeperAddress {
 public:
  explicit KeeperAddress(const std::filesystem::path& path)
      : folder_(::open(path.parent_path().c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC)) {
    fmt::format("/proc/self/fd/{}/{}", folder_.get(), path.filename().string())
        .copy(name_.sun_path, sizeof name_.sun_path - 1);
  }

  [[nodiscard]] UniqueFd connect() const {
    UniqueFd socket = make_socket();
    return ::connect(socket.get(), name(), sizeof name_) == 0 ? std::move(socket) : UniqueFd();
  }

  [[nodiscard]] UniqueFd listen() const {
    UniqueFd socket = make_socket();
    ::unlink(name_.sun_path);
    const bool listens = ::bind(socket.get(), name(), sizeof name_) == 0 &&
                         ::chmod(name_.sun_path, kOwnerSocketMode) == 0 &&
                         ::listen(socket.get(), 1) == 0;
    return listens ? std::move(socket) : UniqueFd();
  }

 private:
  static UniqueFd make_socket() {
    UniqueFd socket(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
    for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
      ::setsockopt(socket.get(), SOL_SOCKET, option, &kKeeperAnswerLimit, sizeof(timeval));
    }
    return socket;
  }
  [[nodiscard]] const sockaddr* name() const { return reinterpret_cast<const sockaddr*>(&name_); }

  UniqueFd folder_;
  sockaddr_un name_{.sun_family = AF_UNIX};
};

bool is_own_user(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return ::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}

// Until the end of the list, or of the stream.
bool follow_packets(int socket, Descriptors& held) {
  while (std::optional<Packet> packet = receive_packet(socket)) {
    if (packet->text == kEndOfList) return true;
    const std::string name = packet->text.substr(1);
    held.erase(name);
    if (!packet->files.empty()) held.emplace(name, std::move(packet->files.front()));
  }
  return false;
}

void serve_daemon(int socket, Descriptors& held) {
  Status sent;
  for (const auto& [name, file] : held) {
    const int number = file.get();
    if (sent.ok()) sent = send_packet(socket, "+" + name, {&number, 1});
  }
  if (sent.ok()) sent = send_packet(socket, kEndOfList);
  if (sent.ok()) follow_packets(socket, held);
}

[[noreturn]] void keep(int listener, const std::filesystem::path& path) {
  constexpr int kListener = STDERR_FILENO + 1;
  ::dup2(listener, kListener);
  ::close_range(kListener + 1, UINT_MAX, 0);
  ::close_range(0, STDERR_FILENO, 0);
  ::prctl(PR_SET_NAME, "covold-keeper");
  struct stat own{};
  ::lstat(path.c_str(), &own);

  Descriptors held;
  pollfd caller{.fd = kListener, .events = POLLIN};
  while (::poll(&caller, 1, kKeeperPatienceMs) > 0) {
    const UniqueFd socket(::accept(kListener, nullptr, nullptr));
    if (!is_own_user(socket.get())) continue;
    serve_daemon(socket.get(), held);
    if (held.empty()) break;
  }
  struct stat now{};
  if (::lstat(path.c_str(), &now) == 0 && now.st_ino == own.st_ino) ::unlink(path.c_str());
  ::_exit(0);
}

class KeeperLine final : public Custodian {
 public:
  // Null if no keeper answers.
  static std::unique_ptr<Custodian> open(UniqueFd socket) {
    auto line = std::make_unique<KeeperLine>(std::move(socket));
    const int number = line->socket_.get();
    return is_own_user(number) && follow_packets(number, line->inherited_) ? std::move(line)
                                                                           : nullptr;
  }
  explicit KeeperLine(UniqueFd socket) : socket_(std::move(socket)) {}

  Descriptors inherited() override { return std::exchange(inherited_, {}); }
  Status hold(const std::string& name, int file) override {
    return send_packet(socket_.get(), "+" + name, {&file, 1});
  }
  void release(const std::string& name) override {
    std::ignore = send_packet(socket_.get(), "-" + name);
  }
  [[nodiscard]] Status health() const override {
    pollfd state{.fd = socket_.get()};
    if (::poll(&state, 1, 0) == 0) return {};
    return Error{Errc::kUnreachable, "the process covold-keeper has ended"};
  }

 private:
  UniqueFd socket_;
  Descriptors inherited_;
};

}  // namespace

Result<std::unique_ptr<Custodian>> find_keeper(const std::string& socket_path) {
  const KeeperAddress address(socket_path);
  if (std::unique_ptr<Custodian> line = KeeperLine::open(address.connect())) return line;
  const UniqueFd listener = address.listen();
  const pid_t child = listener.valid() ? ::fork() : -1;
  if (child < 0) return error_from_errno("start a keeper at", socket_path);
  if (child == 0) keep(listener.get(), socket_path);
  if (std::unique_ptr<Custodian> line = KeeperLine::open(address.connect())) return line;
  return Error{Errc::kUnreachable, "the keeper at " + socket_path + " does not answer"};
}

}  // namespace covol::handover
