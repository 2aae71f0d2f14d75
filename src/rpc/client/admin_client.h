// Calls the admin API of one daemon, and blocks until it answers.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/result.h"
#include "security/certificates.h"

namespace google::protobuf {
class Message;
}

namespace covol::rpc {

class AdminClient {
 public:
  // Longer than any limit of the daemon's own. A frozen daemon is noticed sooner, by its silence.
  static constexpr Duration kCallLimit = std::chrono::minutes(25);

  static Result<std::unique_ptr<AdminClient>> over_socket(const std::string& path);
  // `address` is host:port.
  static std::unique_ptr<AdminClient> over_tls(const std::string& address,
                                               const Credentials& credentials);
  virtual ~AdminClient() = default;

  // `method` is the name of an RPC in admin.proto. Ends within a bounded time.
  virtual Status call(std::string_view method, const google::protobuf::Message& request,
                      google::protobuf::Message& response) = 0;
};

}  // namespace covol::rpc
