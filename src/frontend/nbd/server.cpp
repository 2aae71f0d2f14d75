#include "frontend/nbd/server.h"

#include <fmt/core.h>
#include <unistd.h>

#include <future>

#include "base/codec.h"
#include "frontend/nbd/connection.h"
#include "net/acceptor.h"
#include "net/tcp.h"

namespace covol::nbd {
namespace {

constexpr int kDeadlineChecks = 10;  // Within the time that a handshake may take.

class SocketServer final : public Server {
 public:
  SocketServer(Duration handshake_limit, std::size_t shared_bytes, Estate* estate)
      : handshake_limit_(handshake_limit),
        commons_(std::make_shared<Commons>(shared_bytes, estate)),
        changed_(thread_.loop()) {
    if (estate != nullptr) inherit(*estate);
    thread_.inbox().submit(enforce_deadlines());
  }

  ~SocketServer() override {
    std::promise<void> stopped;
    thread_.loop().post([&] {
      stopping_ = true;
      changed_.notify_all();
      stopped.set_value();
    });
    stopped.get_future().wait();
    forget_inherited();
    commons_->table->cut_all_and_wait();
    thread_.join();
    for (const auto& [path, lock] : paths_) ::unlink(path.c_str());
  }

  Status listen_on_unix_socket(const std::string& path,
                               std::optional<std::uint32_t> group) override {
    Result<UnixListener> listener = listen_on_path(path, group);
    if (!listener.ok()) return listener.error();
    thread_.inbox().submit(accept_from(std::move(listener->socket), false));
    const std::scoped_lock lock(mutex_);
    paths_.emplace_back(path, std::move(listener->lock));
    return {};
  }

  Status listen_on_tcp(const std::string& address) override {
    Result<std::vector<UniqueFd>> listeners = net::listen_on_address(address);
    if (!listeners.ok()) return listeners.error();
    for (UniqueFd& listener : *listeners) {
      thread_.inbox().submit(accept_from(std::move(listener), true));
    }
    return {};
  }

  Status set_credentials(const Credentials& credentials) override {
    const Result<net::TlsContext> context =
        net::make_tls_context(credentials, net::Admits::kAdministrators);
    const std::scoped_lock lock(mutex_);
    if (context.ok()) tls_ = *context;
    return status_of(context);
  }

  void set_refusals(const Refusals& refusals) override { commons_->table->set_refusals(refusals); }

  Status publish(const std::string& name, LoopThread& thread,
                 std::shared_ptr<Export> disk) override {
    if (!commons_->directory.add(name, {&thread, std::move(disk)})) {
      return Error{Errc::kExists, fmt::format("this node already has an export named {}", name)};
    }
    const std::scoped_lock lock(mutex_);
    while (auto waiting = inherited_.extract(name)) {
      Connection::launch(std::move(waiting.mapped()), thread);
    }
    return {};
  }

  void withdraw(const std::string& name) override {
    commons_->directory.remove(name);
    const std::scoped_lock lock(mutex_);
    while (const auto parcel = inherited_parcels_.extract(name))
      commons_->estate->take(parcel.mapped());
  }

 private:
  void inherit(Estate& estate) {
    for (const std::string& name : estate.names(kParcelPrefix)) {
      Parcel parcel = estate.look_at(name).value_or(Parcel{});
      std::optional<KeptTransmission> kept = decode<KeptTransmission>(parcel.contents);
      if (!kept || parcel.files.empty()) {
        estate.take(name);
        continue;
      }
      auto connection = std::make_unique<Connection>(std::move(parcel.files.front()), nullptr,
                                                     commons_, TimePoint::max());
      const std::string wanted = kept->export_name;
      connection->inherit(std::move(*kept), name);
      inherited_.emplace(wanted, std::move(connection));
      inherited_parcels_.emplace(wanted, name);
    }
  }

  void forget_inherited() {
    const std::scoped_lock lock(mutex_);
    inherited_.clear();
  }

  Task<> enforce_deadlines() {
    const TimePoint began = thread_.loop().now();
    while (!stopping_) {
      if (thread_.loop().now() - began > kResumeLimit) {
        forget_inherited();
        const std::scoped_lock lock(mutex_);
        for (const auto& [wanted, name] : std::exchange(inherited_parcels_, {}))
          commons_->estate->take(name);
      }
      commons_->table->cut_overdue_handshakes(thread_.loop().now());
      co_await changed_.wait_for(handshake_limit_ / kDeadlineChecks);
    }
  }

  Task<> accept_from(UniqueFd listener, bool tcp) {
    net::Acceptor acceptor(thread_.loop(), listener.get(), tcp ? net::accept_tcp : accept_caller,
                           "an NBD client", stopping_, changed_);
    for (;;) {
      UniqueFd socket = co_await acceptor.next();
      if (!socket.valid()) break;
      greet(std::move(socket), tcp);
    }
  }

  void greet(UniqueFd socket, bool tcp) {
    net::TlsContext tls;
    if (tcp) {
      const std::scoped_lock lock(mutex_);
      if (!tls_) return;
      tls = tls_;
    }
    const TimePoint deadline = thread_.loop().now() + handshake_limit_;
    Connection::launch(
        std::make_unique<Connection>(std::move(socket), std::move(tls), commons_, deadline),
        thread_);
  }

  const Duration handshake_limit_;
  const std::shared_ptr<Commons> commons_;
  LoopThread thread_;

  // These belong to the thread.
  Condition changed_;
  bool stopping_ = false;

  std::mutex mutex_;  // For the rest.
  net::TlsContext tls_;
  std::vector<std::pair<std::string, UniqueFd>> paths_;                // With their locks.
  std::multimap<std::string, std::unique_ptr<Connection>> inherited_;  // By export.
  std::multimap<std::string, std::string> inherited_parcels_;          // Likewise.
};

}  // namespace

std::unique_ptr<Server> Server::make(Duration handshake_limit, std::size_t shared_bytes,
                                     Estate* estate) {
  return std::make_unique<SocketServer>(handshake_limit, shared_bytes, estate);
}

}  // namespace covol::nbd
