// The admin API's replies, as text for people or as JSON.
#pragma once

#include <string>

#include "base/result.h"
#include "covol/admin/v1/admin.pb.h"

namespace covol::cli {

namespace pb = admin::v1;

// With the fields' own names, and also those at their default values.
Result<std::string> to_json(const google::protobuf::Message& reply);

// "2026-01-31 12:00:00 UTC".
std::string render(const google::protobuf::Timestamp& time);

std::string render(const pb::GetStatusResponse& reply);
std::string render(const pb::ListEventsResponse& reply);
std::string render(const pb::InitClusterResponse& reply);
std::string render(const pb::CreateInvitationResponse& reply);
std::string render(const pb::JoinClusterResponse& reply);
std::string render(const pb::IssueCredentialsResponse& reply);
std::string render(const pb::ListSettingsResponse& reply);
std::string render(const pb::SetSettingResponse& reply);
std::string render(const pb::ListNodesResponse& reply);
std::string render(const pb::ListLunsResponse& reply);
std::string render(const pb::GetLunKeysResponse& reply);
std::string render(const pb::ValidateLunResponse& reply);
std::string render(const pb::ClearReservationResponse& reply);
std::string render(const pb::CreateVolumeResponse& reply);
std::string render(const pb::ListVolumesResponse& reply);
std::string render(const pb::GetVolumeStatesResponse& reply);
std::string render(const pb::MoveVolumeResponse& reply);
std::string render(const pb::RedirectVolumeResponse& reply);
std::string render(const pb::ListVolumeSettingsResponse& reply);
std::string render(const pb::SetVolumeSettingResponse& reply);
std::string render(const pb::MapFileResponse& reply);
std::string render(const pb::ListFileHoldersResponse& reply);
std::string render(const pb::AddExportResponse& reply);
std::string render(const pb::ListExportsResponse& reply);
std::string render(const pb::RemoveExportResponse& reply);

}  // namespace covol::cli
