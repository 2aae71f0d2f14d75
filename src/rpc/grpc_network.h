// The cluster's Network, over gRPC and mutual TLS.
#pragma once

#include <memory>

#include "cluster/network.h"
#include "runtime/loop_thread.h"

namespace covol {
class Cluster;
}

namespace covol::rpc {

// Destroy it after stop_serving(), once its calls have returned and its channels are destroyed.
class GrpcNetwork : public Network {
 public:
  // `cluster_thread` must outlive the network.
  static std::unique_ptr<GrpcNetwork> make(LoopThread& cluster_thread);

  // Makes open() serve the admin API too, to administrators' certificates.
  virtual void administer(Cluster& cluster) = 0;
  // Ends the incoming channels, and blocks until the calls being served have returned. Not from the
  // cluster's loop, which must still run.
  virtual void stop_serving() = 0;
};

}  // namespace covol::rpc
