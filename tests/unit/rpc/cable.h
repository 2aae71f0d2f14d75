// A network that a test can cut: a TCP proxy on loopback, which counts what it carries.
#pragma once

#include <netinet/tcp.h>

#include <array>
#include <atomic>
#include <thread>

#include "unit/rpc/loopback.h"

namespace covol::test {

class Cable {
 public:
  explicit Cable(const std::string& far_end, std::string near_end = unused_address())
      : address(std::move(near_end)),
        far_end_(name_of(far_end)),
        listener_(::socket(AF_INET, SOCK_STREAM, 0)) {
    const sockaddr_in name = name_of(address);
    REQUIRE(::bind(listener_.get(), reinterpret_cast<const sockaddr*>(&name), sizeof name) == 0);
    REQUIRE(::listen(listener_.get(), SOMAXCONN) == 0);
    acceptor_ = std::thread([this] { accept_all(); });
  }
  Cable(const Cable&) = delete;
  Cable& operator=(const Cable&) = delete;
  ~Cable() {
    ::shutdown(listener_.get(), SHUT_RDWR);
    acceptor_.join();
    for (const auto& socket : sockets_) ::shutdown(socket.get(), SHUT_RDWR);
    heal();
    for (std::thread& pump : pumps_) pump.join();
  }

  // Nothing passes, not even the end of a connection.
  void cut() { cut_ = true; }
  void heal() {
    cut_ = false;
    cut_.notify_all();
  }

  const std::string address;
  std::atomic<std::size_t> carried_bytes = 0;
  // A connection stands still for good, once it has carried this much one way.
  std::atomic<std::size_t> clog_after_bytes = SIZE_MAX;
  std::atomic<int> clogs = 0;

 private:
  static sockaddr_in name_of(const std::string& address) {
    const std::size_t colon = address.find(':');
    sockaddr_in name{.sin_family = AF_INET};
    name.sin_port = htons(static_cast<std::uint16_t>(std::stoi(address.substr(colon + 1))));
    REQUIRE(::inet_pton(AF_INET, address.substr(0, colon).c_str(), &name.sin_addr) == 1);
    return name;
  }

  void accept_all() {
    while (true) {
      UniqueFd near(::accept(listener_.get(), nullptr, nullptr));
      if (!near.valid()) return;
      UniqueFd far(::socket(AF_INET, SOCK_STREAM, 0));
      const auto* name = reinterpret_cast<const sockaddr*>(&far_end_);
      if (::connect(far.get(), name, sizeof far_end_) != 0) continue;
      pumps_.emplace_back(&Cable::pump, this, near.get(), far.get());
      pumps_.emplace_back(&Cable::pump, this, far.get(), near.get());
      sockets_.push_back(std::move(near));
      sockets_.push_back(std::move(far));
    }
  }

  void pump(int from, int to) {
    const int on = 1;
    ::setsockopt(to, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    std::array<char, 64 * kKiB> buffer{};
    for (std::size_t total_bytes = 0; total_bytes < clog_after_bytes;) {
      const ssize_t count = ::recv(from, buffer.data(), buffer.size(), 0);
      cut_.wait(true);
      const auto size_bytes = static_cast<std::size_t>(std::max<ssize_t>(count, 0));
      total_bytes += size_bytes;
      carried_bytes += size_bytes;
      if (count <= 0 || ::send(to, buffer.data(), size_bytes, MSG_NOSIGNAL) != count) {
        ::shutdown(to, SHUT_RDWR);
        return;
      }
    }
    ++clogs;
    clogs.notify_all();
  }

  const sockaddr_in far_end_;
  UniqueFd listener_;
  std::atomic<bool> cut_ = false;
  std::vector<UniqueFd> sockets_;
  std::vector<std::thread> pumps_;
  std::thread acceptor_;
};

}  // namespace covol::test
