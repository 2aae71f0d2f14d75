#include "disk/disk_export.h"

#include <fmt/core.h>

#include <algorithm>

namespace covol {

class DiskExport::Visitor final : public AttachedDisk {
 public:
  Visitor(DiskExport& disk, Tether tether)
      : disk_(disk), device_(disk.device_), tether_(std::move(tether)) {
    disk_.visitors_.push_back(this);
  }
  ~Visitor() override {
    std::erase(disk_.visitors_, this);
    disk_.changed_.notify_all();
  }

  Task<Status> read(std::uint64_t at, Scatter data) override { return device_.read(at, data); }
  Task<Status> write(std::uint64_t at, Gather data) override { return device_.write(at, data); }
  Task<Status> zero(Range bytes, Zeroing how) override { return device_.zero(bytes, how); }
  Task<Status> discard(Range bytes) override { return device_.discard(bytes); }
  Task<Status> flush() override { return device_.flush(); }
  Task<Result<std::vector<Stretch>>> stretches(Range bytes) override {
    return device_.stretches(bytes);
  }

  [[nodiscard]] DiskShape shape() const override { return disk_.shape_; }
  void sign_off() override { signed_off_ = true; }
  void abandon() override { abandoned_ = true; }

  void expel() const { tether_.expel(); }
  void freeze() const { tether_.freeze(); }
  [[nodiscard]] bool has_vanished() const {
    return !signed_off_ && (abandoned_ || tether_.is_broken());
  }

 private:
  DiskExport& disk_;
  BlockDevice& device_;
  Tether tether_;
  bool signed_off_ = false;
  bool abandoned_ = false;
};

Status DiskExport::check_admits() const {
  if (!shut_) return {};
  return Error{Errc::kNotFound, "this node no longer serves the disk; see 'covol disk list'"};
}

Task<Result<DiskShape>> DiskExport::describe() {
  if (const Status admits = check_admits(); !admits.ok()) co_return admits.error();
  co_return shape_;
}

Task<Result<std::unique_ptr<AttachedDisk>>> DiskExport::attach(Tether tether) {
  // This may be a client that is back, and its old requests must not land over its new ones.
  ++arriving_;
  while (!shut_ && std::ranges::any_of(visitors_, &Visitor::has_vanished)) co_await changed_.wait();
  if (--arriving_ == 0) changed_.notify_all();
  if (const Status admits = check_admits(); !admits.ok()) co_return admits.error();
  if (visitors_.size() >= kMaxClientsPerExport) {
    co_return Error{Errc::kRefused, fmt::format("the disk has {} clients, and can take no more",
                                                kMaxClientsPerExport)};
  }
  std::unique_ptr<AttachedDisk> visitor = std::make_unique<Visitor>(*this, std::move(tether));
  co_return visitor;
}

Task<> DiskExport::wait_for_departures(Duration limit) {
  const Loop& loop = changed_.loop();
  const TimePoint deadline = loop.now() + limit;
  while (!visitors_.empty() && loop.now() < deadline) {
    co_await changed_.wait_for(deadline - loop.now());
  }
}

void DiskExport::freeze() {
  shut_ = true;
  for (const Visitor* visitor : visitors_) visitor->freeze();
}

void DiskExport::shut() {
  shut_ = true;
  for (const Visitor* visitor : visitors_) visitor->expel();
  changed_.notify_all();
}

Task<> DiskExport::drain() {
  while (!visitors_.empty() || arriving_ > 0) co_await changed_.wait();
}

}  // namespace covol
