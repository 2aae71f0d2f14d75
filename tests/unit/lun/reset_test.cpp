// Targets on which a LUN RESET is less than it is on tgt.
#include "lun_rig.h"

namespace covol::test {
namespace {

using namespace std::chrono_literals;

// Paths on which a chosen write is never sent, and never answered.
class Swallowing final : public PathSource {
 public:
  Swallowing(Loop& loop, PathSource& real) : loop_(loop), real_(real) {}

  [[nodiscard]] std::size_t path_count() const override { return real_.path_count(); }
  [[nodiscard]] std::string describe(std::size_t index) const override {
    return real_.describe(index);
  }
  Task<Result<std::unique_ptr<ScsiPath>>> open(std::size_t index, SessionRole role,
                                               Cancellation cancellation) override {
    Result<std::unique_ptr<ScsiPath>> opened = co_await real_.open(index, role, cancellation);
    if (!opened.ok()) co_return opened;
    co_return std::unique_ptr<ScsiPath>(std::make_unique<Path>(*this, std::move(*opened)));
  }
  Task<Status> end_session(std::size_t index, std::size_t via, Cancellation cancellation) override {
    return real_.end_session(index, via, std::move(cancellation));
  }

  bool swallow_next_write = false;
  std::size_t commands_during_resets = 0;

 private:
  class Path final : public ScsiPath {
   public:
    Path(Swallowing& owner, std::unique_ptr<ScsiPath> real)
        : owner_(owner), real_(std::move(real)), closed_(owner.loop_) {}

    Task<Result<ScsiReply>> execute(ScsiCommand command) override {
      const std::size_t writes = command.data_out.empty() ? 0 : 1;
      if (writes > 0 && std::exchange(owner_.swallow_next_write, false)) co_await closed_.wait();
      if (resetting_) owner_.commands_during_resets += writes;
      writing_ += writes;
      Result<ScsiReply> reply = co_await real_->execute(command);
      writing_ -= writes;
      co_return reply;
    }
    Task<Status> reset_lun(Duration limit) override {
      owner_.commands_during_resets += writing_;
      resetting_ = true;
      Status status = co_await real_->reset_lun(limit);
      resetting_ = false;
      co_return status;
    }
    [[nodiscard]] bool reaches_target() const override { return real_->reaches_target(); }
    void close() override {
      real_->close();
      closed_.set();
    }

   private:
    Swallowing& owner_;
    std::unique_ptr<ScsiPath> real_;
    Event closed_;
    std::size_t writing_ = 0;
    bool resetting_ = false;
  };

  Loop& loop_;
  PathSource& real_;
};

struct SwallowingRig {
  SwallowingRig() {
    lun.start();
    REQUIRE(rig.loop.run_until([&] { return lun.ready(); }));
  }
  ~SwallowingRig() { rig.loop.run(lun.stop()); }

  const std::optional<Status>& write(DiskOffset offset) {
    return rig.spawn(write_bytes(lun, offset, data, guard));
  }

  LunRig rig{1, {.login_ends_predecessor = true, .like_lio = true}};
  LunRig::Node& other = rig.start_holder(kKeyA);
  std::unique_ptr<SimInitiator> real = rig.target.connect("b");
  Swallowing paths{rig.loop, *real};
  ManualGuard guard{rig.loop};
  Lun lun{rig.loop, paths, rig.target.info(), kKeyB};
  Bytes data{kBlockBytes, std::byte{'x'}};
};

TEST_CASE_METHOD(SwallowingRig,
                 "a write that a reset ends without a status is settled and repeated") {
  paths.swallow_next_write = true;
  const std::optional<Status>& written = write(kSpot);
  rig.loop.run_for(60s);
  REQUIRE_FALSE(written.has_value());

  Lun& resetter = GENERATE(false, true) ? lun : other.lun;
  REQUIRE_OK(rig.loop.run(resetter.barrier()));
  REQUIRE(rig.loop.run_until([&] { return written.has_value(); }, 4s));
  REQUIRE_OK(rig.finish(written));
  REQUIRE(rig.holds(kSpot, data));
}

TEST_CASE_METHOD(SwallowingRig, "a node's own reset has its session to itself") {
  std::vector<const std::optional<Status>*> writes = {&write(kSpot)};
  const std::optional<Status>& reset = rig.spawn(lun.barrier());
  for (std::uint64_t block = 0; !reset.has_value(); ++block) {
    writes.push_back(&write(offset_of_block(block)));
    rig.loop.run_for(100us);
  }
  for (const std::optional<Status>* written : writes) REQUIRE_OK(rig.finish(*written));
  REQUIRE(paths.commands_during_resets == 0);
}

TEST_CASE("the configured wait follows every barrier") {
  LunRig rig;
  LunRig::Node& node = rig.start_holder(kKeyA);
  node.lun.set_barrier_wait(7s);
  const TimePoint began = rig.loop.now();
  SECTION("one that is asked for") { REQUIRE_OK(rig.loop.run(node.lun.barrier())); }
  SECTION("one that settles a write in doubt") {
    const std::optional<Status>& written = rig.spawn(node.write(kSpot, Bytes(kBlockBytes)));
    node.paths->drop_sessions();
    REQUIRE_OK(rig.finish(written));
  }
  REQUIRE(rig.loop.now() - began >= 7s);
  REQUIRE(rig.loop.now() - began < 8s);
}

}  // namespace
}  // namespace covol::test
