#include "rpc/dialler.h"

#include "base/log.h"
#include "rpc/introduction.h"

namespace covol::rpc {

void Dialler::open(std::shared_ptr<Stream> stream, std::string address, Uuid callee,
                   Greeting greeting) {
  thread_.inbox().submit(connect(std::move(stream), std::move(address), callee, greeting));
}

void Dialler::look_up(std::string address) { thread_.inbox().submit(resolve(std::move(address))); }

Task<> Dialler::resolve(std::string address) {
  Destination& destination = destinations_[address];
  if (std::exchange(destination.looking, true)) co_return;
  Result<std::vector<Endpoint>> found = resolve_address(address, false);
  if (!found.ok()) {
    const std::unique_ptr<Worker> worker = thread_.loop().make_worker();
    std::function<void()> job = [&] { found = resolve_address(address, true); };
    co_await worker->run(std::move(job));
  }
  if (found.ok()) destination.endpoints = std::move(*found);
  destination.looking = false;
  resolved_.notify_all();
}

Task<> Dialler::connect(std::shared_ptr<Stream> stream, std::string address, Uuid callee,
                        Greeting greeting) {
  Destination& destination = destinations_[address];
  if (destination.endpoints.empty()) co_await resolve(address);
  while (destination.endpoints.empty() && destination.looking) co_await resolved_.wait();
  const std::vector<Endpoint> endpoints = destination.endpoints;
  for (const Endpoint& endpoint : endpoints) {
    UniqueFd connecting = net::start_connecting(endpoint);
    if (!connecting.valid()) continue;
    const std::shared_ptr<net::Socket> socket = make_stream_socket(std::move(connecting));
    if (!stream->use(socket)) break;
    bool greeted = false;
    {
      Introduction introduction(thread_.loop(), *socket);
      greeted = co_await introduction.greet(tls_, callee, greeting);
    }
    if (!greeted) continue;
    destination.failure_logged = false;
    co_return stream->begin();
  }
  if (!stream->has_ended() && !std::exchange(destination.failure_logged, true)) {
    log::info(
        "cannot open a volume's stream to {}; unless its node has just stopped, see that the name "
        "resolves, and that the network passes large packets and any protocol to that port",
        address);
  }
  stream->end();
}

}  // namespace covol::rpc
