#include <fmt/core.h>

#include <set>

#include "daemon/adapters.h"
#include "lun/iscsi/initiator.h"

namespace covol {
namespace {

std::optional<iscsi::Credentials> credentials_of(const std::optional<Config::Chap>& chap) {
  if (!chap) return std::nullopt;
  return iscsi::Credentials{chap->user, chap->secret};
}

class IscsiFinder final : public LunFinder {
 public:
  explicit IscsiFinder(const Config::Iscsi& config) {
    initiator_.name = config.initiator_name;
    initiator_.max_transfer_bytes = config.max_transfer_bytes.value_or(iscsi::kImmediateDataBytes);
    for (const Config::Portal& portal : config.portals) {
      initiator_.portals.push_back(
          {portal.address, credentials_of(portal.chap), credentials_of(portal.target_chap)});
    }
  }

  Task<FoundLuns> discover(EventLoop& loop) override {
    const iscsi::Discovery discovery = co_await iscsi::discover(loop, initiator_);
    FoundLuns found;
    for (const iscsi::DiscoveredLun& lun : discovery.luns) {
      FoundLun& entry = found.luns.emplace_back();
      entry.info = lun.info;
      for (const iscsi::LunAddress& path : lun.paths) {
        entry.paths.push_back(fmt::format("{}/{}/{}", path.portal, path.target, path.number));
      }
    }
    std::set<std::string> failing;
    for (const iscsi::PortalProblem& problem : discovery.problems) {
      found.problems.push_back(problem.message);
      failing.insert(problem.portal);
    }
    found.any_portal_works = !found.luns.empty() || failing.size() < initiator_.portals.size();
    co_return found;
  }

  std::unique_ptr<PathSource> paths_as(EventLoop& loop, const std::string& lun_id,
                                       ReservationKey key, std::string_view name_suffix) override {
    iscsi::Initiator initiator = initiator_;
    initiator.name += name_suffix;
    initiator.session_seed = raw(key);
    return iscsi::make_path_source(loop, std::move(initiator), lun_id);
  }

 private:
  iscsi::Initiator initiator_;
};

}  // namespace

std::unique_ptr<LunFinder> make_iscsi_finder(const Config::Iscsi& config) {
  return std::make_unique<IscsiFinder>(config);
}

}  // namespace covol
