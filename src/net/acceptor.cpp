#include "net/acceptor.h"

#include "base/log.h"

namespace covol::net {
namespace {

constexpr Duration kShortageInterval = std::chrono::seconds(1);

}  // namespace

Task<UniqueFd> Acceptor::next() {
  while (!stopping_) {
    ready_ = false;
    watch_->when_readable([this] {
      ready_ = true;
      changed_.notify_all();
    });
    while (!ready_ && !stopping_) co_await changed_.wait();
    if (stopping_) break;
    Result<UniqueFd> socket = accept_(listener_, who_);
    if (!socket.ok()) {
      log::warning("{}", socket.error().message);
      const TimePoint until = changed_.loop().now() + kShortageInterval;
      while (!stopping_ && changed_.loop().now() < until) {
        co_await changed_.wait_for(until - changed_.loop().now());
      }
    } else if (socket->valid()) {
      co_return std::move(*socket);
    }
  }
  co_return UniqueFd();
}

}  // namespace covol::net
