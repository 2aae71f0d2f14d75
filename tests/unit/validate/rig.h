// A simulated array for the tools, whose faults a test can choose.
#pragma once

#include <algorithm>
#include <set>

#include "lun/queries.h"
#include "lun/scsi.h"
#include "support/catch.h"
#include "support/target/replies.h"
#include "support/target/sim_target.h"
#include "tools/trial_keys.h"

namespace covol::test {

struct ArrayFaults {
  bool hides_conflicts = false;    // Whatever meets a conflict is answered with GOOD.
  bool hasty_reset = false;        // LUN RESET waits for nothing.
  bool one_writer_a_name = false;  // As LIO: others with the holder's name count as unregistered.
  bool admits_other_names = true;
  bool drops_at_unmap = false;
  std::uint64_t drop_at_command = 0;  // That command's session is lost once it has taken effect.
};

class ToolRig {
 public:
  explicit ToolRig(SimTargetOptions options = {}, std::uint64_t seed = 1)
      : loop(seed), target(loop, std::move(options)) {}

  MakePaths paths() {
    return [this](ReservationKey, const std::string& suffix) -> std::unique_ptr<PathSource> {
      suffixes.insert(suffix);
      return std::make_unique<Source>(*this, suffix);
    };
  }

  // Another host, which stays logged in.
  ScsiPath& register_stranger(ReservationKey key, bool reserves) {
    const std::unique_ptr<SimInitiator> host = target.connect("stranger");
    ScsiPath& session =
        *strangers_.emplace_back(value_of(loop.run(host->open(0, SessionRole::kMember))));
    const scsi::ReserveOutRequest enrol(scsi::ReserveOut::kRegisterAndIgnore, {}, key);
    REQUIRE_OK(loop.run(ask(loop, session, enrol.command(), "register")));
    const scsi::ReserveOutRequest reserve(scsi::ReserveOut::kReserve, key, {});
    if (reserves) REQUIRE_OK(loop.run(ask(loop, session, reserve.command(), "reserve")));
    return session;
  }

  [[nodiscard]] bool is_free() const { return target.keys().empty() && !target.reservation(); }
  // Once everything that is on its way has landed.
  Bytes head() {
    loop.run_for(std::chrono::seconds(10));
    return target.peek(DiskOffset{0}, 2 * kMiB);
  }

  SimLoop loop;
  SimTarget target;
  ArrayFaults faults;
  std::size_t path_count = 2;
  std::uint64_t commands = 0;
  std::set<std::string> suffixes;

 private:
  class Source;

  class Path final : public ScsiPath {
   public:
    Path(ToolRig& rig, const Source* host, std::string name, std::unique_ptr<ScsiPath> inner)
        : rig_(rig), host_(host), name_(std::move(name)), inner_(std::move(inner)) {}

    Task<Result<ScsiReply>> execute(ScsiCommand command) override {
      const bool reserve_out = command.cdb[0] == raw(scsi::Opcode::kPersistentReserveOut);
      const bool preempts = reserve_out && command.cdb[1] == raw(scsi::ReserveOut::kPreempt);
      if (rig_.faults.one_writer_a_name && rig_.target.reservation() &&
          name_ == rig_.reserving_name_ && host_ != rig_.reserving_host_ &&
          (preempts || command.cdb[0] == raw(scsi::Opcode::kWrite16))) {
        co_return kConflictReply;
      }
      const bool drop = ++rig_.commands == rig_.faults.drop_at_command ||
                        (rig_.faults.drops_at_unmap && command.cdb[0] == raw(scsi::Opcode::kUnmap));
      const auto before = rig_.target.reservation();
      Result<ScsiReply> reply = co_await inner_->execute(command);
      if (reserve_out && before != rig_.target.reservation()) {
        rig_.reserving_host_ = host_;
        rig_.reserving_name_ = name_;
      }
      if (drop) {
        close();
        co_return Error{Errc::kUnreachable, "the session was lost"};
      }
      const bool conflict = reply.ok() && reply->status == scsi::kStatusReservationConflict;
      if (conflict && rig_.faults.hides_conflicts) co_return kGoodReply;
      co_return reply;
    }
    Task<Status> reset_lun(Duration limit) override {
      if (rig_.faults.hasty_reset) co_return Status{};
      co_return co_await inner_->reset_lun(limit);
    }
    [[nodiscard]] bool reaches_target() const override { return inner_->reaches_target(); }
    void close() override { inner_->close(); }

   private:
    ToolRig& rig_;
    const Source* host_;
    std::string name_;
    std::unique_ptr<ScsiPath> inner_;
  };

  class Source final : public PathSource {
   public:
    Source(ToolRig& rig, std::string suffix)
        : rig_(rig),
          suffix_(std::move(suffix)),
          inner_(rig.target.connect("node" + suffix_, rig.path_count)) {}

    [[nodiscard]] std::size_t path_count() const override { return inner_->path_count(); }
    [[nodiscard]] std::string describe(std::size_t index) const override {
      return inner_->describe(index);
    }
    Task<Result<std::unique_ptr<ScsiPath>>> open(std::size_t index, SessionRole role,
                                                 Cancellation cancellation) override {
      if (!suffix_.empty() && !rig_.faults.admits_other_names) {
        co_return Error{Errc::kAccessDenied, "not admitted"};
      }
      Result<std::unique_ptr<ScsiPath>> opened = co_await inner_->open(index, role, cancellation);
      if (!opened.ok()) co_return opened;
      std::unique_ptr<ScsiPath> path =
          std::make_unique<Path>(rig_, this, suffix_, std::move(*opened));
      co_return path;
    }
    Task<Status> end_session(std::size_t index, std::size_t via,
                             Cancellation cancellation) override {
      return inner_->end_session(index, via, std::move(cancellation));
    }

   private:
    ToolRig& rig_;
    std::string suffix_;
    std::unique_ptr<SimInitiator> inner_;
  };

  const Source* reserving_host_ = nullptr;
  std::string reserving_name_;
  std::vector<std::unique_ptr<ScsiPath>> strangers_;
};

}  // namespace covol::test
