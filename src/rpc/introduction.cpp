#include "rpc/introduction.h"

#include "base/codec.h"
#include "rpc/frames.h"

namespace covol::rpc {

Introduction::Introduction(EventLoop& loop, net::Socket& socket)
    : loop_(loop),
      socket_(socket),
      readiness_(loop, socket.fd()),
      deadline_(loop.start_timer(kGreetingLimit, [&socket] { socket.cut(); })) {}

Task<bool> Introduction::repeat(std::function<net::Progress::Needs()> step) {
  for (;;) {
    const net::Progress::Needs needs = step();
    if (needs == net::Progress::Needs::kNothing) co_return true;
    if (needs == net::Progress::Needs::kEnded) co_return false;
    co_await readiness_.wait(needs);
  }
}

Task<bool> Introduction::greet(net::TlsContext tls, Uuid callee, Greeting greeting) {
  const ByteView mark(&kStreamMark, 1);
  const std::string host = host_of_node(callee);
  FrameWriter unsent;
  unsent.push(encode(greeting));
  std::array<ByteView, 2> pieces;
  const std::array<std::function<net::Progress::Needs()>, 4> steps = {
      [&] { return socket_.write({&mark, 1}).needs; },
      [&] { return socket_.connect_tls(tls, host).needs; },
      // It is one record, which is taken whole or not at all.
      [&] { return socket_.write(unsent.next(pieces)).needs; }, [&] { return socket_.flush(); }};
  co_await readiness_.wait(net::Progress::Needs::kWritable);
  for (const auto& step : steps) {
    const bool done = co_await repeat(step);
    if (!done) co_return false;
  }
  co_return true;
}

Task<std::optional<std::byte>> Introduction::peek() {
  std::byte first{};
  std::function<net::Progress::Needs()> step = [&] { return socket_.peek(first).needs; };
  const bool arrived = co_await repeat(std::move(step));
  co_return arrived ? std::optional(first) : std::nullopt;
}

Task<std::optional<Greeting>> Introduction::await_greeting(net::TlsContext tls) {
  std::byte mark{};
  FrameReader reader(kMaxGreetingBytes);
  std::optional<Bytes> frame;
  const std::array<std::function<net::Progress::Needs()>, 3> steps = {
      [&] { return socket_.read({&mark, 1}).needs; }, [&] { return socket_.accept_tls(tls).needs; },
      [&] {
        net::Progress progress;
        while (progress.needs == net::Progress::Needs::kNothing && !frame && !reader.failed()) {
          progress = socket_.read(reader.room());
          frame = reader.filled(progress.count);
        }
        return progress.needs;
      }};
  for (const auto& step : steps) {
    const bool done = co_await repeat(step);
    if (!done) break;
  }
  co_return frame ? decode<Greeting>(*frame) : std::nullopt;
}

}  // namespace covol::rpc
