#include "contract/array.h"

#include <algorithm>
#include <map>

#include "contract/tgtd.h"
#include "lun/iscsi/initiator.h"
#include "lun/probe.h"
#include "support/target/sim_target.h"

namespace covol::test {
namespace {

class SimulatedArray final : public Array {
 public:
  explicit SimulatedArray(ArrayOptions options)
      : target_(loop_, {.size_bytes = options.size_bytes,
                        .sector_bytes = options.sector_bytes,
                        .max_transfer_bytes = options.max_transfer_bytes,
                        .login_ends_predecessor = true}) {}

  Loop& loop() override { return loop_; }
  [[nodiscard]] std::string lun_id() const override { return target_.info().id; }
  PathSource& connect(const std::string& name, std::size_t path_count) override {
    return *sources_.emplace(name, target_.connect(name, path_count))->second;
  }
  void drop_sessions(const std::string& name) override {
    for (const auto& [owner, source] : sources_) {
      if (owner == name) source->drop_sessions();
    }
  }
  void restart() override {
    target_.power_cut();
    target_.power_on();
  }
  void run_to_end(Task<> task) override { loop_.run(std::move(task)); }

 private:
  SimLoop loop_;
  SimTarget target_;
  std::multimap<std::string, std::unique_ptr<SimInitiator>> sources_;
};

class TgtArray final : public Array {
 public:
  explicit TgtArray(ArrayOptions options)
      : options_(options),
        disk_{.size_bytes = options.size_bytes, .sector_bytes = options.sector_bytes},
        lun_id_(tgtd_.add(disk_)) {}

  Loop& loop() override { return loop_; }
  [[nodiscard]] std::string lun_id() const override { return lun_id_; }
  PathSource& connect(const std::string& name, std::size_t path_count) override {
    iscsi::Initiator initiator{.name = iqn(name), .session_seed = std::hash<std::string>()(name)};
    // tgt advertises no limit, so here it is the node's own.
    if (options_.max_transfer_bytes != 0)
      initiator.max_transfer_bytes = options_.max_transfer_bytes;
    initiator.portals.resize(path_count, {.address = tgtd_.port().address()});
    return *sources_.emplace_back(iscsi::make_path_source(loop_, initiator, lun_id_));
  }
  void drop_sessions(const std::string& name) override { tgtd_.drop_sessions(iqn(name)); }
  void restart() override {
    tgtd_.kill();
    tgtd_.start();
    ++disk_.number;
    tgtd_.add(disk_);
  }
  void run_to_end(Task<> task) override { loop_.run_until_done(std::move(task)); }

 private:
  static std::string iqn(const std::string& name) { return "iqn.2026-01.test.covol:" + name; }

  ArrayOptions options_;
  Tgtd tgtd_;
  Tgtd::Disk disk_;
  std::string lun_id_;
  EventLoop loop_;
  std::vector<std::unique_ptr<PathSource>> sources_;
};

LunInfo probed_info(Array& array, PathSource& paths) {
  return value_of(array.run(LunProbe::open(array.loop(), paths, array.lun_id())))->info();
}

Task<> until_all_up(Lun& lun) {
  while (!lun.ready() || !std::ranges::all_of(lun.paths(), &PathState::up)) {
    co_await lun.changed().wait();
  }
}

}  // namespace

std::unique_ptr<Array> Array::make(std::string_view kind, ArrayOptions options) {
  if (kind == "tgt") return std::make_unique<TgtArray>(options);
  return std::make_unique<SimulatedArray>(options);
}

Member::Member(Array& on, const std::string& name, ReservationKey key, std::size_t path_count)
    : array(on),
      paths(array.connect(name, path_count)),
      guard(array.loop()),
      lun(array.loop(), paths, probed_info(array, paths), key) {
  lun.start();
  await_paths();
}

void Member::await_paths() { array.run_to_end(until_all_up(lun)); }

Member::~Member() {
  guard.close_for_good();
  array.run_to_end(lun.stop());
}

Status Member::write(DiskOffset offset, Bytes data) {
  return array.run(write_bytes(lun, offset, std::move(data), guard));
}

Result<Bytes> Member::read(DiskOffset offset, std::size_t size) {
  return array.run(read_bytes(lun, offset, size));
}

}  // namespace covol::test
