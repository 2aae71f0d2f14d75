// What `covol` does by itself, for when no covold is running.
#pragma once

#include <string>

#include "base/result.h"
#include "covol/admin/v1/admin.pb.h"

namespace covol::cli {

// As the daemon with that configuration would.
Result<admin::v1::ClearReservationResponse> clear_without_daemon(
    const std::string& config_file, const admin::v1::ClearReservationRequest& request);

}  // namespace covol::cli
