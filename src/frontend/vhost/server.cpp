#include "frontend/vhost/server.h"

#include <unistd.h>

#include "base/log.h"
#include "frontend/vhost/session.h"
#include "net/acceptor.h"
#include "platform/listening.h"

namespace covol::vhost {
namespace {

constexpr Duration kListeningRetryPause = std::chrono::seconds(1);

class SocketServer final : public Server {
 public:
  SocketServer(EventLoop& loop, ServerSpec spec)
      : loop_(loop),
        path_(std::move(spec.path)),
        group_(spec.group),
        estate_(spec.estate),
        parcel_name_(std::move(spec.parcel_name)),
        offer_{std::move(spec.name), spec.read_only, std::move(spec.disk)},
        changed_(loop),
        stopping_turn_(loop),
        tasks_(loop) {}

  Task<Status> listen() override {
    Status outcome;
    const std::function<void()> job = [&] {
      Result<UnixListener> made = listen_on_path(path_, group_);
      outcome = status_of(made);
      if (made.ok()) listener_.emplace(std::move(*made));
    };
    co_await off_the_loop(job);
    problem_ = outcome.ok() ? "" : outcome.error().message;
    co_return outcome;
  }

  void start() override {
    std::optional<Parcel> left = estate_ != nullptr ? estate_->take(parcel_name_) : std::nullopt;
    if (left && !left->files.empty()) {
      session_.emplace(loop_, offer_, std::move(left->files.front()));
      session_->inherit(left->contents, std::span(left->files).subspan(1));
      tasks_.spawn(serve(*session_));
    }
    tasks_.spawn(admit());
  }

  void freeze() override {
    stopping_ = true;
    if (session_ && estate_ != nullptr) session_->freeze(*estate_, parcel_name_);
  }

  [[nodiscard]] const std::string& problem() const override { return problem_; }

  Task<> stop() override {
    const Semaphore::Permit turn = co_await stopping_turn_.acquire();
    stopping_ = true;
    changed_.notify_all();
    if (session_) session_->cut();
    co_await tasks_.drain();
    const std::function<void()> job = [this] {
      ::unlink(path_.c_str());
      ::unlink((path_ + ".lock").c_str());
      listener_.reset();
    };
    if (listener_) co_await off_the_loop(job);
  }

 private:
  // The path may lead through a slow disk, or even a mount that this loop serves.
  Task<> off_the_loop(const std::function<void()>& job) {
    const std::unique_ptr<Worker> worker = loop_.make_worker();
    co_await worker->run(job);
  }

  Task<> admit() {
    while (!listener_ && !stopping_) {
      const Status listening = co_await listen();
      if (!listening.ok() && !stopping_) co_await changed_.wait_for(kListeningRetryPause);
    }
    if (stopping_) co_return;
    net::Acceptor acceptor(loop_, listener_->socket.get(), accept_caller, "a vhost-user client",
                           stopping_, changed_);
    while (!stopping_) {
      UniqueFd socket = co_await acceptor.next();
      if (!socket.valid()) break;
      // One that comes back sends its unanswered writes again. The first copies must land first.
      while (session_ && session_->is_broken()) co_await changed_.wait();
      if (stopping_) break;
      if (session_) {
        log::warning("export {} turns a second vhost-user client away", offer_.name);
      } else {
        tasks_.spawn(serve(session_.emplace(loop_, offer_, std::move(socket))));
      }
    }
  }

  Task<> serve(Session& session) {
    co_await session.run();
    session_.reset();
    changed_.notify_all();
  }

  EventLoop& loop_;
  const std::string path_;
  const std::optional<std::uint32_t> group_;
  Estate* const estate_;
  const std::string parcel_name_;
  Offer offer_;
  std::optional<UnixListener> listener_;
  std::optional<Session> session_;
  std::string problem_;
  bool stopping_ = false;
  Condition changed_;
  Mutex stopping_turn_;
  Gate tasks_;
};

}  // namespace

std::unique_ptr<Server> Server::make(EventLoop& loop, ServerSpec spec) {
  return std::make_unique<SocketServer>(loop, std::move(spec));
}

}  // namespace covol::vhost
