// Holds descriptors while no daemon runs.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "platform/files.h"

namespace covol::handover {

using Descriptors = std::map<std::string, UniqueFd>;

class Custodian {
 public:
  virtual ~Custodian() = default;

  // What it held when this process started. Only the first call gives that.
  virtual Descriptors inherited() = 0;
  // The name must be free.
  virtual Status hold(const std::string& name, int file) = 0;
  virtual void release(const std::string& name) = 0;
  [[nodiscard]] virtual Status health() const = 0;
};

// systemd's descriptor store. Null unless systemd has started this process.
std::unique_ptr<Custodian> find_service_store();
// A process of our own, which listens at that path: the one that is there, or else a new one. Call
// it before any thread is started, and under the lock that keeps a second daemon off the path.
Result<std::unique_ptr<Custodian>> find_keeper(const std::string& socket_path);

}  // namespace covol::handover
