// The admin API, for one server.
#pragma once

#include <memory>

namespace grpc {
class Service;
}

namespace covol {
class Cluster;
}

namespace covol::rpc {

// `cluster` must outlive the service.
std::unique_ptr<grpc::Service> make_admin_service(Cluster& cluster);

}  // namespace covol::rpc
