#include "handover/custodian.h"
#include "platform/service_manager.h"

namespace covol::handover {
namespace {

class ServiceStore final : public Custodian {
 public:
  Descriptors inherited() override { return take_passed_descriptors(); }
  Status hold(const std::string& name, int file) override {
    // Or systemd would drop a socket whose other end is closed.
    return pass_to_service_manager("FDSTORE=1\nFDPOLL=0\nFDNAME=" + name, file);
  }
  void release(const std::string& name) override {
    notify_service_manager("FDSTOREREMOVE=1\nFDNAME=" + name);
  }
  [[nodiscard]] Status health() const override { return {}; }
};

}  // namespace

std::unique_ptr<Custodian> find_service_store() {
  return has_service_manager() ? std::make_unique<ServiceStore>() : nullptr;
}

}  // namespace covol::handover
