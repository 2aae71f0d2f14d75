#include "frontend/nbd/connection.h"

#include <fmt/core.h>

#include "frontend/nbd/transmission.h"

namespace covol::nbd {
namespace {

using Needs = net::Progress::Needs;
using Next = Handshake::Next;

Security security_of(const net::TlsContext& tls) {
  return tls ? Security::kForcedTls : Security::kPlain;
}

Error no_such_export(const std::string& name) {
  if (name.empty()) return {Errc::kNotFound, "there is no default export; name one"};
  return {Errc::kNotFound, fmt::format("this node has no export named {}", name)};
}

}  // namespace

Connection::Connection(UniqueFd socket, net::TlsContext tls, std::shared_ptr<Directory> directory,
                       std::shared_ptr<ConnectionTable> table, std::shared_ptr<ByteBudget> budget,
                       TimePoint deadline)
    : stream_(std::move(socket)),
      ticket_(std::move(table), stream_.fd(), security_of(tls), deadline),
      tls_(std::move(tls)),
      directory_(std::move(directory)),
      budget_(std::move(budget)),
      handshake_(security_of(tls_)) {}

void Connection::launch(std::unique_ptr<Connection> connection, LoopThread& thread) {
  thread.inbox().submit(visit(std::move(connection), thread));
}

Task<> Connection::visit(std::unique_ptr<Connection> connection, LoopThread& thread) {
  connection->readiness_ =
      std::make_unique<net::Readiness>(thread.loop(), connection->stream_.fd());
  LoopThread* destination = co_await connection->serve_on(thread);
  connection->readiness_.reset();
  if (destination != nullptr) {
    launch(std::move(connection), *destination);
  } else {
    connection->stream_.say_goodbye();
  }
}

Task<LoopThread*> Connection::serve_on(LoopThread& thread) {
  for (bool stands = true; stands && handshake_.next() != Next::kTransmit;) {
    co_await yield(thread.loop());
    stands = co_await send_output();
    const Next next = handshake_.next();
    if (!stands || next == Next::kHangUp) break;
    if (next == Next::kReceive) {
      stands = co_await receive_input();
    } else if (next == Next::kStartTls) {
      stands = co_await start_tls();
    } else if (next == Next::kList) {
      handshake_.list(directory_->names());
    } else {
      const std::optional<Directory::Entry> entry = directory_->find(handshake_.export_name());
      if (!entry) {
        handshake_.answer(no_such_export(handshake_.export_name()));
      } else if (entry->thread != &thread) {
        co_return entry->thread;
      } else if (const Status allowed = ticket_.check_may_wait(); !allowed.ok()) {
        handshake_.answer(allowed.error());
      } else if (next == Next::kDescribe) {
        const Result<DiskShape> shape = co_await entry->disk->describe();
        handshake_.answer(shape);
      } else {
        co_await attach_and_transmit(thread.loop(), *entry->disk);
      }
    }
  }
  co_return nullptr;
}

Task<> Connection::attach_and_transmit(EventLoop& loop, Export& disk) {
  Tether tether{[this] { stream_.cut(); }, [this] { return stream_.has_stopped_sending(); }};
  const Result<std::unique_ptr<AttachedDisk>> attached = co_await disk.attach(std::move(tether));
  const Status admitted = attached.ok() ? ticket_.begin_transmission() : attached.error();
  if (!admitted.ok()) {
    handshake_.answer(admitted.error());
    co_return;
  }
  AttachedDisk& attachment = **attached;
  handshake_.answer(attachment.shape());
  const bool sent = co_await send_output();
  if (!sent) co_return;
  Transmission transmission(loop, stream_, *readiness_, attachment, *budget_, handshake_.terms(),
                            handshake_.export_name());
  co_await transmission.run();
}

Task<bool> Connection::await(Needs needs) {
  if (needs == Needs::kReadable || needs == Needs::kWritable) co_await readiness_->wait(needs);
  co_return needs != Needs::kEnded;
}

Task<bool> Connection::send_output() {
  const Bytes output = handshake_.take_output();
  bool stands = true;
  for (ByteView left = output; stands && !left.empty();) {
    const net::Progress progress = stream_.write({&left, 1});
    left = left.subspan(progress.count);
    stands = co_await await(progress.needs);
  }
  co_return stands;
}

Task<bool> Connection::receive_input() {
  Bytes input(handshake_.wanted_bytes());
  for (ByteSpan left = input; !left.empty();) {
    const net::Progress progress = stream_.read(left);
    left = left.subspan(progress.count);
    const bool stands = co_await await(progress.needs);
    if (!stands) co_return false;
  }
  handshake_.receive(input);
  co_return true;
}

Task<bool> Connection::start_tls() {
  for (;;) {
    const net::Progress progress = stream_.accept_tls(tls_);
    if (progress.needs == Needs::kNothing) break;
    const bool stands = co_await await(progress.needs);
    if (!stands) co_return false;
  }
  const std::optional<Principal> client = stream_.peer();
  if (!client || !ticket_.identify(*client)) co_return false;
  handshake_.tls_started();
  co_return true;
}

}  // namespace covol::nbd
