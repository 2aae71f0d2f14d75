// What all gRPC connections and calls have in common. Only for the .cpp files of `rpc`.
#pragma once

#include <grpcpp/client_context.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/support/channel_arguments.h>

#include <memory>
#include <string>
#include <string_view>

#include "base/result.h"
#include "base/types.h"
#include "security/certificates.h"

namespace covol::rpc {

// Trailing metadata with the Errc of a failed call. It tells covold's errors from gRPC's own.
inline constexpr const char* kErrorCodeKey = "covol-error";

inline constexpr const char* kForeignCertificate =
    "what answers there does not have this cluster's certificate";

inline constexpr const char* kNoAnswer = "no answer in time";
inline constexpr const char* kConnectionRefused = "connection refused";

// A silent connection is given up after the sum of these. Between nodes, pulses notice it sooner.
inline constexpr int kPingIntervalMs = 2'000;
inline constexpr int kPingTimeoutMs = 7'000;

// Sends gRPC's own messages to the log. Call it before any other use of gRPC.
void capture_grpc_log();

std::string unix_target(std::string_view path);

grpc::ChannelArguments channel_arguments();
// Accepts only a server whose certificate is valid for `host`.
std::shared_ptr<grpc::Channel> connect_tls(const std::string& address,
                                           const std::shared_ptr<grpc::ChannelCredentials>& tls,
                                           std::string_view host, grpc::ChannelArguments arguments);
std::shared_ptr<grpc::ChannelCredentials> mutual_tls(const Credentials& credentials);

void set_limit(grpc::ClientContext& context, Duration limit);

struct CallOutcome {
  Status status;
  bool answered = true;  // If not, the error is kUnreachable and says why, but not where.
};

CallOutcome outcome_of(const grpc::Status& status, const grpc::ClientContext& context);

}  // namespace covol::rpc
