#include "rpc/client/admin_client.h"

#include <fmt/core.h>
#include <google/protobuf/message.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/impl/codegen/proto_utils.h>

#include "platform/sockets.h"
#include "rpc/client/calls.h"

namespace covol::rpc {
namespace {

using google::protobuf::Message;

constexpr int kMaxResponseBytes = 256 * kMiB;

grpc::ChannelArguments admin_arguments() {
  grpc::ChannelArguments arguments = channel_arguments();
  arguments.SetMaxReceiveMessageSize(kMaxResponseBytes);
  return arguments;
}

class GrpcAdminClient final : public AdminClient {
 public:
  GrpcAdminClient(const std::shared_ptr<grpc::Channel>& channel, std::string place,
                  std::string remedy)
      : stub_(channel), place_(std::move(place)), remedy_(std::move(remedy)) {}

  Status call(std::string_view method, const Message& request, Message& response) override {
    grpc::CompletionQueue queue;
    grpc::ClientContext context;
    set_limit(context, kCallLimit);
    grpc::Status status;
    const std::string path = fmt::format("/covol.admin.v1.Admin/{}", method);
    const auto call = stub_.PrepareUnaryCall(&context, path, request, &queue);
    call->StartCall();
    call->Finish(&response, &status, this);
    void* tag = nullptr;
    bool finished = false;
    queue.Next(&tag, &finished);

    const CallOutcome outcome = outcome_of(status, context);
    if (outcome.answered) return outcome.status;
    return Error{Errc::kUnreachable, fmt::format("covold does not answer at {}: {}; {}", place_,
                                                 outcome.status.error().message, remedy_)};
  }

 private:
  grpc::TemplatedGenericStub<Message, Message> stub_;
  std::string place_;
  std::string remedy_;
};

}  // namespace

Result<std::unique_ptr<AdminClient>> AdminClient::over_socket(const std::string& path) {
  const Status knocked = knock_on_unix_socket(path);
  if (knocked.is(Errc::kUnreachable)) {
    return Error{Errc::kUnreachable,
                 fmt::format("covold is not running at {}; start it, or name its admin.socket "
                             "with --socket",
                             path)};
  }
  if (knocked.is(Errc::kAccessDenied)) {
    return Error{Errc::kAccessDenied,
                 fmt::format("no permission to use {}; run this as root, or as a member of the "
                             "admin.group in covold's configuration",
                             path)};
  }
  if (!knocked.ok()) return knocked.error();
  capture_grpc_log();
  grpc::ChannelArguments arguments = admin_arguments();
  arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, "localhost");
  const auto channel =
      grpc::CreateCustomChannel(unix_target(path), grpc::InsecureChannelCredentials(), arguments);
  return {std::make_unique<GrpcAdminClient>(channel, path, "see its log")};
}

std::unique_ptr<AdminClient> AdminClient::over_tls(const std::string& address,
                                                   const Credentials& credentials) {
  capture_grpc_log();
  return std::make_unique<GrpcAdminClient>(
      connect_tls(address, mutual_tls(credentials), kAnyNodeHost, admin_arguments()), address,
      "give --server an address of a running node of the cluster that issued the credentials");
}

}  // namespace covol::rpc
