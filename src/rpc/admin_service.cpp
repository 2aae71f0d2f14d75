#include "rpc/admin_service.h"

#include <algorithm>

#include "base/text.h"
#include "cluster/cluster.h"
#include "covol/admin/v1/admin.grpc.pb.h"
#include "platform/version.h"
#include "rpc/admin_replies.h"
#include "rpc/client/admin_client.h"
#include "rpc/serving.h"

namespace covol::rpc {
namespace {

namespace pb = admin::v1;
using google::protobuf::Message;
using grpc::ServerContext;

// The cluster's tasks have limits of their own; these are the last resort.
constexpr Duration kCallLimit = std::chrono::seconds(90);
constexpr Duration kCreateVolumeLimit = std::chrono::minutes(5);
constexpr Duration kValidateLimit = std::chrono::minutes(5);
constexpr Duration kMoveLimit = kCallLimit + move_limit(kLongestSetting);
static_assert(std::max({kCreateVolumeLimit, kValidateLimit, kMoveLimit}) < AdminClient::kCallLimit);

// The largest reply stays below the 4 MiB that a gRPC client accepts by default.
constexpr std::uint32_t kDefaultEventLimit = 1000;
constexpr std::uint32_t kMaxEventLimit = 5000;

constexpr Duration kDefaultInvitationLifetime = std::chrono::hours(1);
constexpr Duration kDefaultCredentialsLifetime = std::chrono::days(90);

template <typename Request>
Duration lifetime_in(const Request& request, Duration by_default) {
  if (!request.has_lifetime()) return by_default;
  // Longer than anything that is accepted, and short enough not to overflow.
  constexpr std::int64_t kCenturySeconds = std::chrono::seconds(std::chrono::years(100)).count();
  const std::int64_t seconds = request.lifetime().seconds();
  return std::chrono::seconds(std::clamp(seconds, -kCenturySeconds, kCenturySeconds)) +
         Duration(request.lifetime().nanos());
}

// Each call blocks a thread of the server while its task runs on the cluster's loop.
class AdminService final : public pb::Admin::Service {
 public:
  explicit AdminService(Cluster& cluster) : cluster_(cluster), host_(cluster.host()) {}

  grpc::Status GetStatus(ServerContext* context, const pb::GetStatusRequest* request,
                         pb::GetStatusResponse* response) override {
    response->set_node(host_.profile.name);
    response->set_version(std::string(program_version()));
    const Result<Overview> found = overview(*request);
    if (found.is(Errc::kRefused)) return grpc::Status::OK;  // No cluster.
    if (!found.ok()) return fail(*context, found.error());
    name_cluster(*response, found->registry);
    fill(*response->mutable_nodes(), *found);
    fill(*response->mutable_volumes(), *found);
    fill(*response->mutable_states(), *found, std::nullopt);
    return grpc::Status::OK;
  }

  grpc::Status ListEvents(ServerContext* context, const pb::ListEventsRequest* request,
                          pb::ListEventsResponse* response) override {
    const std::size_t limit =
        request->limit() == 0 ? kDefaultEventLimit : std::min(request->limit(), kMaxEventLimit);
    return reply(
        *context, *request, *response,
        cluster_.as_member(&ClusterMember::history, request->volume(), request->node(), limit));
  }

  grpc::Status InitCluster(ServerContext* context, const pb::InitClusterRequest* request,
                           pb::InitClusterResponse* response) override {
    const Result<Registry> founded = run(*request, cluster_.init(request->name()));
    if (!founded.ok()) return fail(*context, founded.error());
    name_cluster(*response, *founded);
    return grpc::Status::OK;
  }

  grpc::Status CreateInvitation(ServerContext* context, const pb::CreateInvitationRequest* request,
                                pb::CreateInvitationResponse* response) override {
    const Duration lifetime = lifetime_in(*request, kDefaultInvitationLifetime);
    const Result<IssuedSecret> token =
        run(*request, cluster_.as_member(&ClusterMember::invite, lifetime));
    if (!token.ok()) return fail(*context, token.error());
    response->set_token(token->text);
    fill(*response->mutable_expires(), token->expires);
    return grpc::Status::OK;
  }

  grpc::Status JoinCluster(ServerContext* context, const pb::JoinClusterRequest* request,
                           pb::JoinClusterResponse* response) override {
    const Result<Registry> joined = run(*request, cluster_.join(request->token()));
    if (!joined.ok()) return fail(*context, joined.error());
    name_cluster(*response, *joined);
    return grpc::Status::OK;
  }

  grpc::Status IssueCredentials(ServerContext* context, const pb::IssueCredentialsRequest* request,
                                pb::IssueCredentialsResponse* response) override {
    const Duration lifetime = lifetime_in(*request, kDefaultCredentialsLifetime);
    const Result<IssuedSecret> issued = run(
        *request, cluster_.as_member(&ClusterMember::issue_credentials, request->name(), lifetime));
    if (!issued.ok()) return fail(*context, issued.error());
    response->set_credentials(issued->text);
    fill(*response->mutable_expires(), issued->expires);
    return grpc::Status::OK;
  }

  grpc::Status ListSettings(ServerContext* context, const pb::ListSettingsRequest* request,
                            pb::ListSettingsResponse* response) override {
    return reply(*context, *request, *response, cluster_.as_member(&ClusterMember::settings));
  }

  grpc::Status SetSetting(ServerContext* context, const pb::SetSettingRequest* request,
                          pb::SetSettingResponse* response) override {
    return reply(*context, *request, *response->mutable_setting(),
                 cluster_.as_member(&ClusterMember::set, request->key(), request->value()));
  }

  grpc::Status ListNodes(ServerContext* context, const pb::ListNodesRequest* request,
                         pb::ListNodesResponse* response) override {
    const Result<Overview> found = overview(*request);
    if (!found.ok()) return fail(*context, found.error());
    fill(*response->mutable_nodes(), *found);
    return grpc::Status::OK;
  }

  grpc::Status ListLuns(ServerContext* context, const pb::ListLunsRequest* request,
                        pb::ListLunsResponse* response) override {
    const Result<LunListing> listing =
        run(*request, list_luns(host_.cluster_thread.loop(), host_.luns));
    if (!listing.ok()) return fail(*context, listing.error());
    fill(*response, *listing, registry());
    return grpc::Status::OK;
  }

  grpc::Status GetLunKeys(ServerContext* context, const pb::GetLunKeysRequest* request,
                          pb::GetLunKeysResponse* response) override {
    const Result<LunKeys> keys =
        run(*request, read_lun_keys(host_.cluster_thread.loop(), host_.luns, request->lun()));
    if (!keys.ok()) return fail(*context, keys.error());
    fill(*response, *keys, registry());
    return grpc::Status::OK;
  }

  grpc::Status ValidateLun(ServerContext* context, const pb::ValidateLunRequest* request,
                           pb::ValidateLunResponse* response) override {
    const Result<Validation> validation =
        run(*request,
            validate_spare_lun(host_.cluster_thread.loop(), host_.luns, request->lun(), registry()),
            kValidateLimit);
    if (!validation.ok()) return fail(*context, validation.error());
    fill(*response, *validation);
    return grpc::Status::OK;
  }

  grpc::Status ClearReservation(ServerContext* context, const pb::ClearReservationRequest* request,
                                pb::ClearReservationResponse* response) override {
    const std::optional<Registry> known = registry();
    ClearRequest wanted{request->lun(), {}, request->force(), request->dry_run()};
    if (known) wanted.cluster = known->cluster;
    const Result<LunKeys> keys =
        run(*request, clear_lun(host_.cluster_thread.loop(), host_.luns, wanted));
    if (!keys.ok()) return fail(*context, keys.error());
    fill(*response, *keys, known);
    response->set_dry_run(request->dry_run());
    return grpc::Status::OK;
  }

  grpc::Status CreateVolume(ServerContext* context, const pb::CreateVolumeRequest* request,
                            pb::CreateVolumeResponse* response) override {
    const NewVolume wanted{request->name(), request->lun(), request->force()};
    const Result<CreatedVolume> created = run(
        *request, cluster_.as_member(&ClusterMember::create_volume, wanted), kCreateVolumeLimit);
    if (!created.ok()) return fail(*context, created.error());
    fill(*response->mutable_volume(), created->overview, created->volume);
    response->set_mount_path(printable(created->mount_path));
    return grpc::Status::OK;
  }

  grpc::Status ListVolumes(ServerContext* context, const pb::ListVolumesRequest* request,
                           pb::ListVolumesResponse* response) override {
    const Result<Overview> found = overview(*request);
    if (!found.ok()) return fail(*context, found.error());
    fill(*response->mutable_volumes(), *found);
    return grpc::Status::OK;
  }

  grpc::Status GetVolumeStates(ServerContext* context, const pb::GetVolumeStatesRequest* request,
                               pb::GetVolumeStatesResponse* response) override {
    const Result<Overview> found = overview(*request);
    if (!found.ok()) return fail(*context, found.error());
    std::optional<Uuid> only;
    if (!request->volume().empty()) {
      const Result<VolumeEntry> volume = found->registry.volume_named(request->volume());
      if (!volume.ok()) return fail(*context, volume.error());
      only = volume->id;
    }
    fill(*response->mutable_states(), *found, only);
    return grpc::Status::OK;
  }

  grpc::Status MoveVolume(ServerContext* context, const pb::MoveVolumeRequest* request,
                          pb::MoveVolumeResponse* response) override {
    return reply(*context, *request, *response,
                 cluster_.as_member(&ClusterMember::move, request->volume(), request->node()),
                 kMoveLimit);
  }

  grpc::Status RedirectVolume(ServerContext* context, const pb::RedirectVolumeRequest* request,
                              pb::RedirectVolumeResponse* response) override {
    response->set_redirected(request->redirected());
    return reply(
        *context, *request, *response,
        cluster_.as_member(&ClusterMember::redirect, request->volume(), request->redirected()));
  }

  grpc::Status ListVolumeSettings(ServerContext* context,
                                  const pb::ListVolumeSettingsRequest* request,
                                  pb::ListVolumeSettingsResponse* response) override {
    return reply(*context, *request, *response,
                 cluster_.as_member(&ClusterMember::settings_of, request->volume()));
  }

  grpc::Status SetVolumeSetting(ServerContext* context, const pb::SetVolumeSettingRequest* request,
                                pb::SetVolumeSettingResponse* response) override {
    response->set_volume(request->volume());
    return reply(*context, *request, *response->mutable_setting(),
                 cluster_.as_member(&ClusterMember::set_volume, request->volume(), request->key(),
                                    request->value()));
  }

  grpc::Status MapFile(ServerContext* context, const pb::MapFileRequest* request,
                       pb::MapFileResponse* response) override {
    const Result<FileMap> map =
        run(*request,
            cluster_.as_member(&ClusterMember::map, request->path(), request->offset_bytes()));
    if (!map.ok()) return fail(*context, map.error());
    fill(*response, *map);
    return grpc::Status::OK;
  }

  grpc::Status ListFileHolders(ServerContext* context, const pb::ListFileHoldersRequest* request,
                               pb::ListFileHoldersResponse* response) override {
    return reply(*context, *request, *response,
                 cluster_.as_member(&ClusterMember::holders, request->path()));
  }

  grpc::Status AddExport(ServerContext* context, const pb::AddExportRequest* request,
                         pb::AddExportResponse* response) override {
    const NewExport wanted{request->name(), request->path(), request->read_only(),
                           request->incoming()};
    return reply(*context, *request, *response->mutable_export_(),
                 cluster_.as_member(&ClusterMember::add_export, wanted));
  }

  grpc::Status ListExports(ServerContext* context, const pb::ListExportsRequest* request,
                           pb::ListExportsResponse* response) override {
    return reply(*context, *request, *response, cluster_.as_member(&ClusterMember::exports));
  }

  grpc::Status RemoveExport(ServerContext* context, const pb::RemoveExportRequest* request,
                            pb::RemoveExportResponse* response) override {
    const Status removed = run(*request, cluster_.as_member(&ClusterMember::remove_export,
                                                            request->name(), request->force()));
    if (!removed.ok()) return fail(*context, removed.error());
    response->set_name(request->name());
    return grpc::Status::OK;
  }

 private:
  template <typename R>
  R run(const Message& request, Task<R> task, Duration limit = kCallLimit) {
    const Status fits = check_request_size(request.ByteSizeLong(), kMaxRequestBytes);
    if (!fits.ok()) return fits.error();
    return await_result(cluster_.inbox(), std::move(task), limit);
  }

  template <typename Response, typename T>
  grpc::Status reply(ServerContext& context, const Message& request, Response& response,
                     Task<Result<T>> task, Duration limit = kCallLimit) {
    const Result<T> result = run(request, std::move(task), limit);
    if (!result.ok()) return fail(context, result.error());
    fill(response, *result);
    return grpc::Status::OK;
  }

  Result<Overview> overview(const Message& request) {
    return run(request, cluster_.as_member(&ClusterMember::overview));
  }

  std::optional<Registry> registry() {
    return cluster_.inbox().block_on(cluster_.registry(), kCallLimit).value_or(std::nullopt);
  }

  template <typename Response>
  void name_cluster(Response& response, const Registry& registry) const {
    response.set_cluster(registry.name);
    response.set_cluster_id(registry.cluster.to_string());
    response.set_node(host_.profile.name);
  }

  Cluster& cluster_;
  const Host& host_;
};

}  // namespace

std::unique_ptr<grpc::Service> make_admin_service(Cluster& cluster) {
  return std::make_unique<AdminService>(cluster);
}

}  // namespace covol::rpc
