#include "rpc/dialler.h"

#include "rpc/introduction.h"

namespace covol::rpc {

void Dialler::open(std::shared_ptr<Stream> stream, std::string address, Uuid callee,
                   Greeting greeting) {
  thread_.inbox().submit(connect(std::move(stream), std::move(address), callee, greeting));
}

Task<std::vector<net::Endpoint>> Dialler::look_up(std::string address) {
  Result<std::vector<net::Endpoint>> found = net::resolve(address, false);
  if (!found.ok()) {
    const std::unique_ptr<Worker> worker = thread_.loop().make_worker();
    std::function<void()> job = [&] { found = net::resolve(address, true); };
    co_await worker->run(std::move(job));
  }
  co_return found.ok() ? std::move(*found) : std::vector<net::Endpoint>();
}

Task<> Dialler::connect(std::shared_ptr<Stream> stream, std::string address, Uuid callee,
                        Greeting greeting) {
  const std::vector<net::Endpoint> endpoints = co_await look_up(std::move(address));
  for (const net::Endpoint& endpoint : endpoints) {
    UniqueFd connecting = net::start_connecting(endpoint);
    if (!connecting.valid()) continue;
    const std::shared_ptr<net::Socket> socket = make_stream_socket(std::move(connecting));
    if (!stream->use(socket)) break;
    bool greeted = false;
    {
      Introduction introduction(thread_.loop(), *socket);
      greeted = co_await introduction.greet(tls_, callee, greeting);
    }
    if (greeted) co_return stream->begin();
  }
  stream->end();
}

}  // namespace covol::rpc
