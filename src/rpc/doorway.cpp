#include "rpc/doorway.h"

#include "net/acceptor.h"
#include "net/tcp.h"
#include "rpc/introduction.h"

namespace covol::rpc {

Doorway::Doorway(std::vector<UniqueFd> listeners, net::TlsContext tls, Guests& guests)
    : tls_(std::move(tls)), guests_(guests), changed_(thread_.loop()) {
  for (UniqueFd& listener : listeners) thread_.inbox().submit(accept_from(std::move(listener)));
}

Doorway::~Doorway() {
  thread_.inbox().submit(stop());
  thread_.join();
}

Task<> Doorway::stop() {
  stopping_ = true;
  changed_.notify_all();
  for (const std::shared_ptr<net::Socket>& socket : strangers_) socket->cut();
  co_return;
}

Task<> Doorway::accept_from(UniqueFd listener) {
  net::Acceptor acceptor(thread_.loop(), listener.get(), net::accept_tcp, "a node", stopping_,
                         changed_);
  for (;;) {
    UniqueFd socket = co_await acceptor.next();
    if (!socket.valid()) break;
    if (strangers_.size() == kMaxStrangers) {
      strangers_.front()->cut();
      strangers_.pop_front();
    }
    strangers_.push_back(make_stream_socket(std::move(socket)));
    receiving_.spawn(receive(strangers_.back()));
  }
  co_await receiving_.drain();
}

Task<> Doorway::receive(std::shared_ptr<net::Socket> socket) {
  std::optional<std::byte> first;
  std::optional<Greeting> greeting;
  {
    Introduction introduction(thread_.loop(), *socket);
    first = co_await introduction.peek();
    if (first == kStreamMark) greeting = co_await introduction.await_greeting(tls_);
  }
  const bool was_cut = std::erase(strangers_, socket) == 0 || stopping_;
  if (was_cut || !first) co_return;
  if (first != kStreamMark) co_return guests_.take_call(socket->release());

  const std::optional<Uuid> caller = socket->peer().value_or(Principal{}).node;
  if (!caller || !greeting || greeting->protocol != kProtocolVersion ||
      raw(greeting->lane) >= kLanes) {
    co_return;
  }
  const auto stream = std::make_shared<Stream>();
  stream->use(std::move(socket));
  stream->begin();
  guests_.take_stream(stream, *caller, *greeting);
}

}  // namespace covol::rpc
