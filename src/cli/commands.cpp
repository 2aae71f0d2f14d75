#include "cli/commands.h"

#include <fmt/core.h>
#include <unistd.h>

#include <iostream>

#include "base/text.h"
#include "cli/render.h"
#include "cli/without_daemon.h"
#include "platform/files.h"
#include "rpc/client/admin_client.h"
#include "security/token.h"

namespace covol::cli {
namespace {

using google::protobuf::Message;

constexpr std::size_t kMaxSecretBytes = 64 * kKiB;

Result<std::unique_ptr<rpc::AdminClient>> connect(const Invocation& invocation) {
  if (invocation.server.empty()) return rpc::AdminClient::over_socket(invocation.socket);
  const Result<std::string> text = read_whole_file(invocation.credentials_file, kMaxSecretBytes);
  if (!text.ok()) return text.error();
  const Result<Credentials> credentials =
      parse_credentials(*text, std::chrono::system_clock::now());
  if (!credentials.ok()) return credentials.error().within(invocation.credentials_file);
  return rpc::AdminClient::over_tls(invocation.server, *credentials);
}

// All of a file or pipe, or one line from a terminal.
std::string read_token() {
  const bool typed = ::isatty(STDIN_FILENO) != 0;
  if (typed) std::cerr << "Token: ";
  std::string text;
  for (char letter = 0; text.size() < kMaxSecretBytes && std::cin.get(letter); text += letter) {
    if (typed && letter == '\n') break;
  }
  return text;
}

template <typename Request>
void set_lifetime(Request& request, std::optional<Duration> lifetime) {
  if (!lifetime) return;
  const auto seconds = std::chrono::floor<std::chrono::seconds>(*lifetime);
  request.mutable_lifetime()->set_seconds(seconds.count());
  request.mutable_lifetime()->set_nanos(static_cast<std::int32_t>((*lifetime - seconds).count()));
}

// Protobuf's strings must be UTF-8, and escaping a name would make it another name.
Status check_is_text(const std::string& word) {
  if (printable(word) == word) return {};
  return Error{Errc::kInvalidArgument,
               fmt::format("'{}' is not a valid name: it contains control characters or is not "
                           "UTF-8; choose another",
                           printable(word))};
}

template <typename Response>
Result<std::string> present(const Invocation& invocation, const Response& response) {
  if (invocation.json) return to_json(response);
  return render(response);
}

Result<Output> output_of(const Result<std::string>& text, Status verdict = {}) {
  if (!text.ok()) return text.error();
  return Output{*text, std::move(verdict)};
}

pb::ClearReservationRequest clear_request(const Invocation& invocation) {
  pb::ClearReservationRequest request;
  request.set_lun(invocation.operand);
  request.set_force(invocation.force);
  request.set_dry_run(invocation.dry_run);
  return request;
}

Status verdict_of(const pb::ValidateLunResponse& response) {
  if (response.passed()) return {};
  for (const pb::ValidationCheck& check : response.checks()) {
    if (check.result() != pb::CHECK_RESULT_FAILED) continue;
    return Error{Errc::kRefused, "the array failed validation: " + check.detail()};
  }
  return Error{Errc::kRefused, "some checks could not be tried; follow the advice, and try again"};
}

class Runner {
 public:
  Runner(const Invocation& invocation, rpc::AdminClient& client)
      : invocation_(invocation), client_(client) {}

  Result<std::string> run() {
    switch (invocation_.command) {
      case Command::kPrint:
        return invocation_.text;
      case Command::kStatus:
        return ask<pb::GetStatusResponse>("GetStatus", pb::GetStatusRequest());
      case Command::kEvents:
        return events();
      case Command::kClusterInit:
        return init();
      case Command::kClusterInvite:
        return invite();
      case Command::kClusterJoin:
        return join();
      case Command::kClusterCredentials:
        return issue_credentials();
      case Command::kClusterSettings:
        return ask<pb::ListSettingsResponse>("ListSettings", pb::ListSettingsRequest());
      case Command::kClusterSet:
        return set();
      case Command::kNodeList:
        return ask<pb::ListNodesResponse>("ListNodes", pb::ListNodesRequest());
      case Command::kLunList:
        return ask<pb::ListLunsResponse>("ListLuns", pb::ListLunsRequest());
      case Command::kLunKeys:
        return lun_keys();
      case Command::kLunValidate:
        return validate_lun();
      case Command::kLunClearReservation:
        return ask<pb::ClearReservationResponse>("ClearReservation", clear_request(invocation_));
      case Command::kVolumeCreate:
        return create_volume();
      case Command::kVolumeList:
        return ask<pb::ListVolumesResponse>("ListVolumes", pb::ListVolumesRequest());
      case Command::kVolumeState:
        return volume_state();
      case Command::kVolumeMove:
        return move_volume();
      case Command::kVolumeRedirect:
        return redirect_volume();
      case Command::kVolumeSettings:
        return volume_settings();
      case Command::kVolumeSet:
        return set_volume();
      case Command::kFileMap:
        return map_file();
      case Command::kFileHolders:
        return file_holders();
      case Command::kExportAdd:
        return add_export();
      case Command::kExportList:
        return ask<pb::ListExportsResponse>("ListExports", pb::ListExportsRequest());
      case Command::kExportRemove:
        return remove_export();
    }
    return Error{Errc::kUnsupported, "unknown command"};
  }

  [[nodiscard]] const Status& verdict() const { return verdict_; }

 private:
  template <typename Response>
  [[nodiscard]] Result<std::string> show(const Response& response) const {
    return present(invocation_, response);
  }

  template <typename Response>
  Result<std::string> ask(std::string_view method, const Message& request) {
    Response response;
    const Status called = client_.call(method, request, response);
    if (!called.ok()) return called.error();
    return show(response);
  }

  Result<std::string> events() {
    pb::ListEventsRequest request;
    request.set_volume(invocation_.operand);
    request.set_node(invocation_.node);
    request.set_limit(invocation_.limit);
    return ask<pb::ListEventsResponse>("ListEvents", request);
  }

  Result<std::string> init() {
    pb::InitClusterRequest request;
    request.set_name(invocation_.operand);
    return ask<pb::InitClusterResponse>("InitCluster", request);
  }

  Result<std::string> invite() {
    pb::CreateInvitationRequest request;
    set_lifetime(request, invocation_.expires);
    return ask<pb::CreateInvitationResponse>("CreateInvitation", request);
  }

  Result<std::string> join() {
    const Result<Token> token =
        parse_token(invocation_.operand == "-" ? read_token() : invocation_.operand);
    if (!token.ok()) return token.error();
    pb::JoinClusterRequest request;
    request.set_token(format_token(*token));
    return ask<pb::JoinClusterResponse>("JoinCluster", request);
  }

  // The secret goes to a private file only.
  Result<std::string> issue_credentials() {
    pb::IssueCredentialsRequest request;
    request.set_name(invocation_.operand);
    set_lifetime(request, invocation_.expires);
    pb::IssueCredentialsResponse response;
    const Status called = client_.call("IssueCredentials", request, response);
    if (!called.ok()) return called.error();
    const Status saved = create_private_file(invocation_.output_file, response.credentials());
    if (!saved.ok()) {
      return Error{saved.error().code, saved.error().message + "; give --output a new file"};
    }
    response.clear_credentials();
    return show(response);
  }

  Result<std::string> set() {
    pb::SetSettingRequest request;
    request.set_key(invocation_.operand);
    request.set_value(printable(invocation_.value));
    return ask<pb::SetSettingResponse>("SetSetting", request);
  }

  Result<std::string> lun_keys() {
    pb::GetLunKeysRequest request;
    request.set_lun(invocation_.operand);
    return ask<pb::GetLunKeysResponse>("GetLunKeys", request);
  }

  Result<std::string> validate_lun() {
    pb::ValidateLunRequest request;
    request.set_lun(invocation_.operand);
    pb::ValidateLunResponse response;
    const Status called = client_.call("ValidateLun", request, response);
    if (!called.ok()) return called.error();
    verdict_ = verdict_of(response);
    return show(response);
  }

  Result<std::string> create_volume() {
    pb::CreateVolumeRequest request;
    request.set_name(invocation_.operand);
    request.set_lun(invocation_.lun);
    request.set_force(invocation_.force);
    return ask<pb::CreateVolumeResponse>("CreateVolume", request);
  }

  Result<std::string> volume_state() {
    pb::GetVolumeStatesRequest request;
    request.set_volume(invocation_.operand);
    return ask<pb::GetVolumeStatesResponse>("GetVolumeStates", request);
  }

  Result<std::string> move_volume() {
    pb::MoveVolumeRequest request;
    request.set_volume(invocation_.operand);
    request.set_node(invocation_.node);
    return ask<pb::MoveVolumeResponse>("MoveVolume", request);
  }

  Result<std::string> redirect_volume() {
    pb::RedirectVolumeRequest request;
    request.set_volume(invocation_.operand);
    request.set_redirected(invocation_.value == "on");
    return ask<pb::RedirectVolumeResponse>("RedirectVolume", request);
  }

  Result<std::string> volume_settings() {
    pb::ListVolumeSettingsRequest request;
    request.set_volume(invocation_.operand);
    return ask<pb::ListVolumeSettingsResponse>("ListVolumeSettings", request);
  }

  Result<std::string> set_volume() {
    pb::SetVolumeSettingRequest request;
    request.set_volume(invocation_.operand);
    request.set_key(invocation_.key);
    request.set_value(printable(invocation_.value));
    return ask<pb::SetVolumeSettingResponse>("SetVolumeSetting", request);
  }

  Result<std::string> map_file() {
    pb::MapFileRequest request;
    request.set_path(invocation_.path);
    pb::MapFileResponse whole;
    do {
      pb::MapFileResponse part;
      const Status called = client_.call("MapFile", request, part);
      if (!called.ok()) return called.error();
      whole.MergeFrom(part);
      request.set_offset_bytes(part.next_offset_bytes());
    } while (request.offset_bytes() != 0);
    whole.clear_next_offset_bytes();
    return show(whole);
  }

  Result<std::string> file_holders() {
    pb::ListFileHoldersRequest request;
    request.set_path(invocation_.path);
    return ask<pb::ListFileHoldersResponse>("ListFileHolders", request);
  }

  Result<std::string> add_export() {
    pb::AddExportRequest request;
    request.set_name(invocation_.operand);
    request.set_path(invocation_.path);
    request.set_read_only(invocation_.read_only);
    request.set_incoming(invocation_.incoming);
    return ask<pb::AddExportResponse>("AddExport", request);
  }

  Result<std::string> remove_export() {
    pb::RemoveExportRequest request;
    request.set_name(invocation_.operand);
    request.set_force(invocation_.force);
    return ask<pb::RemoveExportResponse>("RemoveExport", request);
  }

  const Invocation& invocation_;
  rpc::AdminClient& client_;
  Status verdict_;
};

}  // namespace

Result<Output> run(const Invocation& invocation) {
  if (invocation.command == Command::kPrint) return output_of(invocation.text);
  if (invocation.command != Command::kClusterJoin) {
    for (const std::string& word :
         {invocation.operand, invocation.key, invocation.lun, invocation.node}) {
      if (Status valid = check_is_text(word); !valid.ok()) return valid.error();
    }
  }
  if (!invocation.config_file.empty()) {
    const Result<pb::ClearReservationResponse> cleared =
        clear_without_daemon(invocation.config_file, clear_request(invocation));
    if (!cleared.ok()) return cleared.error();
    return output_of(present(invocation, *cleared));
  }
  const Result<std::unique_ptr<rpc::AdminClient>> client = connect(invocation);
  if (client.is(Errc::kUnreachable) && invocation.command == Command::kLunClearReservation) {
    return Error{Errc::kUnreachable,
                 client.error().message + "; to do without it, add --config and its file"};
  }
  if (!client.ok()) return client.error();
  Runner runner(invocation, **client);
  const Result<std::string> text = runner.run();
  return output_of(text, runner.verdict());
}

}  // namespace covol::cli
