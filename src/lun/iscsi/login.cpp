#include "lun/iscsi/login.h"

#include <fmt/core.h>
#include <netdb.h>
#include <sys/socket.h>

#include <array>

#include "base/checksum.h"
#include "base/text.h"

namespace covol::iscsi {
namespace {

constexpr std::chrono::seconds kLoginLimit{5};
constexpr int kMaxRedirects = 4;
constexpr std::string_view kDefaultPort = "3260";

constexpr std::uint16_t kProbeBit = 0x8000;
constexpr std::uint16_t kPathBits = 0x00ff;

Isid isid_from(std::uint64_t bits, std::uint16_t last_16_bits) {
  return {static_cast<std::uint32_t>(bits >> 40), last_16_bits};
}

struct HostAndPort {
  std::string host;
  std::string port;
};

HostAndPort split_address(std::string_view address) {
  address = address.substr(0, address.find(','));  // A redirect may add a portal group.
  std::string_view port = kDefaultPort;
  const std::size_t colon = address.rfind(':');
  if (colon != std::string_view::npos && address.find(']', colon) == std::string_view::npos) {
    port = address.substr(colon + 1);
    address = address.substr(0, colon);
  }
  if (address.starts_with('[') && address.ends_with(']')) {
    address = address.substr(1, address.size() - 2);
  }
  return {std::string(address), std::string(port)};
}

// Blocks, unless the flags ask for a numeric host.
Result<std::string> look_up(const HostAndPort& address, int flags) {
  addrinfo hints{};
  hints.ai_flags = flags | AI_NUMERICSERV;
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  int failure = getaddrinfo(address.host.c_str(), address.port.c_str(), &hints, &found);
  if (failure != 0) return Error{Errc::kUnreachable, gai_strerror(failure)};
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, &freeaddrinfo);
  // Where a name has both kinds of address, storage networks mostly use IPv4.
  const addrinfo* best = found;
  while (best != nullptr && best->ai_family != AF_INET) best = best->ai_next;
  if (best == nullptr) best = found;
  std::array<char, NI_MAXHOST> host{};
  failure = getnameinfo(best->ai_addr, best->ai_addrlen, host.data(), host.size(), nullptr, 0,
                        NI_NUMERICHOST);
  if (failure != 0) return Error{Errc::kUnreachable, gai_strerror(failure)};
  if (best->ai_family == AF_INET) return fmt::format("{}:{}", host.data(), address.port);
  return fmt::format("[{}]:{}", host.data(), address.port);
}

Task<Result<std::string>> resolve(Loop& loop, std::string address) {
  const HostAndPort parts = split_address(address);
  Result<std::string> numeric = look_up(parts, AI_NUMERICHOST);
  if (numeric.ok()) co_return numeric;
  const std::unique_ptr<Worker> worker = loop.make_worker();
  std::function<void()> job = [&] { numeric = look_up(parts, 0); };
  co_await worker->run(std::move(job));
  co_return numeric;
}

bool mentions(const Error& error, std::string_view words) {
  return error.message.find(words) != std::string::npos;
}

// libiscsi wraps the system's words: "iscsi_service: socket error No route to host(113) while...".
std::string plain_cause(const Error& error) {
  std::string_view text = error.message;
  for (const std::string_view lead : {"socket error ", "errno : ", "Status: "}) {
    const std::size_t at = text.find(lead);
    if (at == std::string_view::npos) continue;
    text = text.substr(at + lead.size());
    return std::string(text.substr(0, text.find('(')));
  }
  return error.message;
}

Error unreachable(const std::string& portal, const Error& cause) {
  return {Errc::kUnreachable,
          fmt::format("the iSCSI portal {} is unreachable ({}); check its address, the storage "
                      "network and that the target is running",
                      portal, plain_cause(cause))};
}

Error explain_refusal(const std::string& portal, const LoginRequest& request, const Error& cause) {
  const std::string login = request.target.empty()
                                ? fmt::format("discovery at the iSCSI portal {}", portal)
                                : fmt::format("the login to {} at the iSCSI portal {}",
                                              printable(request.target), portal);
  const auto failed = [&](Errc code, std::string_view why) {
    return Error{code, fmt::format("{} failed: {}", login, why)};
  };
  if (mentions(cause, "CHAP")) {
    return failed(Errc::kAccessDenied,
                  "the target did not prove itself by mutual CHAP; check target_chap_user and "
                  "target_chap_secret_file against the array");
  }
  if (mentions(cause, "Authentication failure") || mentions(cause, "Authorization failure")) {
    return failed(Errc::kAccessDenied,
                  request.chap ? "the target rejected the CHAP user or secret; check chap_user and "
                                 "chap_secret_file against the array"
                               : "the target wants CHAP, or does not admit this initiator; set "
                                 "chap_user and chap_secret_file, or admit it on the array");
  }
  if (!mentions(cause, "Status: ")) return unreachable(portal, cause);
  return failed(Errc::kRefused, fmt::format("{}; check that the array admits the initiator {}",
                                            plain_cause(cause), request.initiator));
}

// Gives the address that the login was redirected to, if it was.
Task<Result<std::string>> try_address(EventLoop& loop, Session& session, std::string portal,
                                      std::string address, LoginRequest request) {
  const Result<std::string> numeric = co_await resolve(loop, address);
  if (!numeric.ok()) co_return unreachable(portal, numeric.error());
  const TimerId timer = loop.start_timer(kLoginLimit, [&session] {
    session.close({Errc::kTimedOut, fmt::format("no answer within {} s", kLoginLimit.count())});
  });
  const Status connected = co_await session.connect(*numeric, request);
  Result<std::string> redirect = std::string();
  if (connected.ok()) redirect = co_await session.log_in();
  loop.cancel_timer(timer);
  if (!connected.ok()) co_return unreachable(portal, connected.error());
  if (!redirect.ok()) co_return explain_refusal(portal, request, redirect.error());
  co_return redirect;
}

}  // namespace

Isid member_isid(std::uint64_t session_seed, std::string_view lun_id, std::size_t path) {
  INVARIANT(path <= kPathBits);
  const std::uint64_t bits = checksum(std::as_bytes(std::span(lun_id)), session_seed);
  return isid_from(bits, static_cast<std::uint16_t>((bits & ~(kProbeBit | kPathBits)) | path));
}

Isid probe_isid(Loop& loop) {
  const std::uint64_t bits = loop.random();
  return isid_from(bits, static_cast<std::uint16_t>(bits | kProbeBit));
}

Task<Result<std::shared_ptr<Session>>> log_in(EventLoop& loop, std::string initiator_name,
                                              Portal portal, std::string target, Isid isid,
                                              Cancellation cancellation) {
  const LoginRequest request{std::move(initiator_name), std::move(target), isid, portal.chap,
                             portal.target_chap};
  std::string address = portal.address;
  for (int redirects = 0; redirects <= kMaxRedirects; ++redirects) {
    auto session = std::make_shared<Session>(loop);
    cancellation.on_cancel([weak = std::weak_ptr(session)] {
      if (const auto alive = weak.lock()) alive->close({Errc::kUnreachable, "no longer wanted"});
    });
    const Result<std::string> redirect =
        co_await try_address(loop, *session, portal.address, address, request);
    if (!redirect.ok()) co_return redirect.error();
    if (redirect->empty()) co_return session;
    address = *redirect;
  }
  co_return Error{Errc::kRefused,
                  fmt::format("the iSCSI portal {} keeps redirecting the login; check the array's "
                              "portal groups",
                              portal.address)};
}

}  // namespace covol::iscsi
