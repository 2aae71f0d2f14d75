#include "frontend/nbd/connection.h"

#include <fmt/core.h>

#include "base/codec.h"
#include "base/log.h"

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

Connection::Connection(UniqueFd socket, net::TlsContext tls, std::shared_ptr<Commons> commons,
                       TimePoint deadline)
    : stream_(std::move(socket)),
      ticket_(commons->table, stream_.fd(), security_of(tls), deadline),
      tls_(std::move(tls)),
      commons_(std::move(commons)),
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
  if (inherited_) {
    const std::optional<Directory::Entry> entry = commons_->directory.find(inherited_->export_name);
    if (entry && entry->thread == &thread)
      co_await attach_and_transmit(thread.loop(), *entry->disk);
    co_return nullptr;
  }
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
      handshake_.list(commons_->directory.names());
    } else {
      const std::optional<Directory::Entry> entry =
          commons_->directory.find(handshake_.export_name());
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
  Tether tether{[this] { stream_.cut(); }, [this] { return stream_.has_stopped_sending(); },
                [this, &loop] { freeze(loop); }};
  const Result<std::unique_ptr<AttachedDisk>> attached = co_await disk.attach(std::move(tether));
  const Status admitted = attached.ok() ? ticket_.begin_transmission() : attached.error();
  if (inherited_) {
    if (admitted.is(Errc::kStopped)) co_return;
    commons_->estate->take(parcel_name_);
    KeptTransmission kept = std::move(*inherited_);
    if (admitted.ok()) co_return co_await transmit(loop, **attached, std::move(kept));
    log::warning("export {}: dropping a client: {}", kept.export_name, admitted.error().message);
    co_return;
  }
  if (!admitted.ok()) {
    handshake_.answer(admitted.error());
    co_return;
  }
  AttachedDisk& attachment = **attached;
  handshake_.answer(attachment.shape());
  const bool sent = co_await send_output();
  if (!sent) co_return;
  KeptTransmission start{handshake_.export_name(), handshake_.terms(), {}, {}};
  co_await transmit(loop, attachment, std::move(start));
}

Task<> Connection::transmit(EventLoop& loop, AttachedDisk& disk, KeptTransmission start) {
  Transmission transmission(loop, stream_, *readiness_, disk, commons_->budget, std::move(start));
  transmission_ = &transmission;
  co_await transmission.run();
  transmission_ = nullptr;
}

// The state of TLS cannot be passed on, so such a client has to connect again.
void Connection::freeze(Loop& loop) {
  stream_.fall_silent();
  if (tls_ || transmission_ == nullptr || commons_->estate == nullptr) return;
  if (const std::optional<KeptTransmission> kept = transmission_->state()) {
    commons_->estate->leave(kParcelPrefix + std::to_string(loop.random()), encode(*kept),
                            {stream_.fd()});
  }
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
