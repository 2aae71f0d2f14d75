#include "rpc/client/calls.h"

#include <grpc/support/log.h>
#include <grpcpp/create_channel.h>

#include <atomic>
#include <cctype>
#include <charconv>

#include "base/log.h"
#include "base/spelling.h"
#include "base/text.h"

namespace covol::rpc {
namespace {

constexpr int kConnectTimeoutMs = 4'000;
constexpr int kFirstReconnectPauseMs = 100;
constexpr int kLongestReconnectPauseMs = 250;
constexpr int kNameLookupIntervalMs = 5'000;
constexpr auto kHandshakeWarningInterval = std::chrono::minutes(1);

bool mentions(std::string_view text, std::string_view part) {
  return to_lower(text).find(part) != std::string::npos;
}

// A refused node tries again several times a second, so this warns only now and then.
bool is_time_to_warn() {
  static std::atomic<std::chrono::steady_clock::time_point> next;
  const auto now = std::chrono::steady_clock::now();
  auto due = next.load();
  return now >= due && next.compare_exchange_strong(due, now + kHandshakeWarningInterval);
}

void log_for_grpc(gpr_log_func_args* entry) {
  if (mentions(entry->message, "handshake failed") && is_time_to_warn()) {
    log::warning(
        "a TLS connection failed; its other end must have a certificate of this cluster, from "
        "'covol cluster join' or 'covol cluster credentials' ({})",
        entry->message);
  } else if (mentions(entry->message, "assertion failed")) {
    log::error("gRPC: {}", entry->message);
  } else {
    log::debug("gRPC: {}", entry->message);
  }
}

std::string why_unanswered(const grpc::Status& status) {
  const std::string& detail = status.error_message();
  if (status.error_code() == grpc::DEADLINE_EXCEEDED || mentions(detail, "timeout") ||
      mentions(detail, "timed out") || mentions(detail, "handshaker shutdown")) {
    return kNoAnswer;
  }
  if (mentions(detail, "connection refused")) return kConnectionRefused;
  if (mentions(detail, "not in peer certificate")) return "another node answers there";
  if (mentions(detail, "ssl handshake failed") || mentions(detail, kForeignCertificate)) {
    return kForeignCertificate;
  }
  if (mentions(detail, "dns resolution failed")) return "the host name is unknown";
  if (status.error_code() == grpc::CANCELLED || mentions(detail, "socket closed")) {
    return "the connection was closed";
  }
  // gRPC nests its messages, and the innermost says most.
  const std::size_t last = detail.rfind(": ");
  return printable(last == std::string::npos ? detail : detail.substr(last + 2));
}

}  // namespace

void capture_grpc_log() { gpr_set_log_function(log_for_grpc); }

std::string unix_target(std::string_view path) {
  std::string target = "unix:";
  for (const char letter : path) {
    const auto code = static_cast<unsigned char>(letter);
    const bool plain = std::isalnum(code) != 0 || (letter == '/' && !target.ends_with('/'));
    target += plain ? std::string(1, letter) : fmt::format("%{:02X}", code);
  }
  return target;
}

grpc::ChannelArguments channel_arguments() {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, kNameLookupIntervalMs);
  // Despite its name, this one is the time that an attempt to connect is given.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, kConnectTimeoutMs);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, kFirstReconnectPauseMs);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, kLongestReconnectPauseMs);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kPingIntervalMs);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kPingTimeoutMs);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  return arguments;
}

std::shared_ptr<grpc::Channel> connect_tls(const std::string& address,
                                           const std::shared_ptr<grpc::ChannelCredentials>& tls,
                                           std::string_view host,
                                           grpc::ChannelArguments arguments) {
  arguments.SetSslTargetNameOverride(std::string(host));
  return grpc::CreateCustomChannel("dns:///" + address, tls, arguments);
}

std::shared_ptr<grpc::ChannelCredentials> mutual_tls(const Credentials& credentials) {
  return grpc::SslCredentials({credentials.authority, credentials.key, credentials.certificate});
}

void set_limit(grpc::ClientContext& context, Duration limit) {
  context.set_deadline(
      gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC), gpr_time_from_nanos(limit.count(), GPR_TIMESPAN)));
}

CallOutcome outcome_of(const grpc::Status& status, const grpc::ClientContext& context) {
  if (status.ok()) return {};
  const std::string message = printable(status.error_message());
  const auto& trailers = context.GetServerTrailingMetadata();
  if (const auto found = trailers.find(kErrorCodeKey); found != trailers.end()) {
    std::uint8_t code = 0;
    std::from_chars(found->second.begin(), found->second.end(), code);
    return {Error{static_cast<Errc>(code), message}};
  }
  // The server's gate refuses a call before it can have trailers.
  if (status.error_code() == grpc::UNAUTHENTICATED ||
      status.error_code() == grpc::PERMISSION_DENIED) {
    return {Error{Errc::kAccessDenied, message}};
  }
  if (status.error_code() == grpc::FAILED_PRECONDITION) return {Error{Errc::kUnsupported, message}};
  if (status.error_code() == grpc::UNIMPLEMENTED) {
    return {Error{Errc::kUnsupported, "that covold does not know this call; upgrade it"}};
  }
  return {Error{Errc::kUnreachable, why_unanswered(status)}, false};
}

}  // namespace covol::rpc
