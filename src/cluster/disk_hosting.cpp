#include "cluster/disk_hosting.h"

#include <algorithm>

#include "base/log.h"

namespace covol {
namespace {

constexpr Duration kDepartureLimit = std::chrono::milliseconds(300);

}  // namespace

Task<> HostedDisk::start(DiskTenureSpec spec) {
  name_ = spec.name;
  const ReservationKey key = reservation_key(spec.cluster, spec.self);
  paths_ = host_.luns.paths_to(thread_.loop(), spec.lun_id, key);
  tenure_ = std::make_unique<DiskTenure>(thread_.loop(), *paths_, std::move(spec));
  device_ = std::make_unique<WholeDisk>(thread_.loop(), *tenure_);
  serving_.spawn(serve());
  co_return;
}

Task<> HostedDisk::serve() {
  while (tenure_->standing().ok()) {
    if (!export_ && !shut_ && tenure_->has_lease()) {
      auto offer = std::make_shared<DiskExport>(thread_.loop(), *device_, device_->size_bytes());
      const Status published = host_.exporter->publish(name_, thread_, offer);
      publishing_problem_ = published.ok() ? "" : published.error().message;
      if (published.ok()) {
        export_ = std::move(offer);
        log::info("disk {}: online", name_);
      }
    }
    co_await tenure_->changed().wait();
  }
  withdraw();
}

void HostedDisk::withdraw() {
  if (std::exchange(shut_, true) || !export_) return;
  host_.exporter->withdraw(name_);
  export_->shut();
  log::info("disk {}: no longer served here", name_);
}

Task<Status> HostedDisk::stop() {
  withdraw();
  co_await tenure_->stop();
  co_await serving_.drain();
  if (export_) co_await export_->drain();
  export_.reset();
  device_.reset();
  tenure_.reset();
  paths_.reset();
  co_return Status{};
}

Task<Status> HostedDisk::freeze() {
  if (!std::exchange(shut_, true) && export_) export_->freeze();
  co_return Status{};
}

Task<> HostedDisk::set_barrier_wait(Duration wait) {
  tenure_->set_barrier_wait(wait);
  co_return;
}

Task<DiskHealth> HostedDisk::health() {
  const std::vector<PathState> paths = tenure_->paths();
  DiskHealth health{
      .problem = tenure_->has_lease() ? publishing_problem_ : tenure_->problem(),
      .clients = static_cast<std::uint32_t>(export_ ? export_->clients() : 0),
      .size_bytes = tenure_->is_established() ? device_->size_bytes() : 0,
      .paths = static_cast<std::uint32_t>(paths.size()),
      .paths_up = static_cast<std::uint32_t>(std::ranges::count(paths, true, &PathState::up)),
      .pathless = tenure_->is_pathless()};
  if (shut_) {
    health.condition = DiskCondition::kStopping;
  } else if (export_) {
    health.condition = tenure_->has_lease() ? DiskCondition::kOnline : DiskCondition::kPaused;
  }
  co_return health;
}

Task<Status> HostedDisk::standing() { co_return tenure_->standing(); }

Task<Status> HostedDisk::shut(bool force) {
  if (export_ && !shut_ && !force) {
    co_await export_->wait_for_departures(kDepartureLimit);
    if (!shut_ && export_->clients() > 0) co_return Error{Errc::kRefused, "it has clients"};
  }
  withdraw();
  co_return Status{};
}

Task<Status> HostedDisk::release(Duration patience) {
  INVARIANT(shut_);
  co_return co_await tenure_->release(patience);
}

}  // namespace covol
