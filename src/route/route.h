// A node's way to a volume's LUN: direct, or block-redirected through the coordinator while it has
// no working path. Calls wait while there is neither, and go on across a change of route.
//
// A write in doubt on one route is settled before any write takes the other:
//  - Direct ones, by the coordinator's preempting this node's key and running the barrier.
//  - Forwarded ones, by attaching anew, which retires the old streams; or by a roster that shows a
//    later epoch, or lacks the incarnation, since takeover and eviction wait for them.
#pragma once

#include "format/roster.h"
#include "lun/lun.h"
#include "route/conduit.h"

namespace covol {

// Who coordinates, and in which epoch.
struct Leadership {
  Epoch epoch{};
  NodeId coordinator{};
};

class Route final : public LunAccess {
 public:
  Route(Loop& loop, Lun& lun, Peers& peers);

  // Starts and stops the Lun too. stop() may be called repeatedly, and makes every call fail.
  // `doubted` is an incarnation whose earlier process may have left writes in doubt, on any route.
  void start(std::optional<Incarnation> doubted);
  Task<> stop();

  [[nodiscard]] Lun& lun() const { return lun_; }
  [[nodiscard]] bool redirected() const { return lun_.suspended(); }
  [[nodiscard]] bool ready() const;
  // Whether writes wait for others that are in doubt.
  [[nodiscard]] bool holds_writes() const;
  // There is a route, and no write is in doubt.
  [[nodiscard]] bool is_settled() const;
  // What other nodes said while this one could not read the roster.
  [[nodiscard]] const Leadership& hearsay() const { return hearsay_; }

  // In whose name writes are forwarded.
  void set_incarnation(Incarnation incarnation) { incarnation_ = incarnation; }
  void saw_roster(const Roster& roster);

  [[nodiscard]] const LunInfo& info() const override { return lun_.info(); }
  [[nodiscard]] std::uint64_t cache_losses() const override;
  [[nodiscard]] bool cache_may_be_volatile() const override {
    return redirected() || lun_.cache_may_be_volatile();
  }
  Task<Status> read_into(DiskOffset offset, Scatter data) override;
  Task<Status> write(DiskOffset offset, std::span<const ByteView> parts,
                     WriteGuard& guard) override;
  Task<Status> flush() override;
  // As in Lun.
  Task<Status> read_urgently(DiskOffset offset, ByteSpan data);
  Task<Status> write_heartbeat(DiskOffset offset, ByteView data);

 private:
  enum class Traffic : std::uint8_t { kHarmless, kWrite, kHeartbeat };
  struct Doubt {
    std::optional<Epoch> epoch;  // If it is not known, the next roster's is late enough.
    Incarnation incarnation{};
  };

  template <typename Direct, typename Forwarded>
  Task<Status> travel(Traffic traffic, Direct direct, Forwarded forwarded);

  // In switching.cpp.
  Task<> supervise();
  Task<> tend_direct();
  Task<> tend_redirected();
  [[nodiscard]] bool heartbeat_is_overdue() const;
  bool has_been_stranded();
  Task<std::optional<Candidacy>> look_for_forwarder();
  Task<bool> connect(NodeId coordinator);
  void disconnect();
  Task<> fence(std::shared_ptr<Conduit> conduit);
  Task<> return_to_direct();

  Loop& loop_;
  Lun& lun_;
  Peers& peers_;
  std::shared_ptr<Conduit> conduit_;
  Incarnation incarnation_{};
  Leadership hearsay_;
  Epoch newest_epoch_{};        // That a conduit has led to.
  std::optional<Doubt> doubt_;  // About forwarded writes.
  bool fenced_ = false;         // Since the Lun was last suspended.
  bool returning_ = false;
  std::uint64_t suspensions_ = 0;
  std::uint64_t cache_losses_ = 0;  // But for those of the Lun and the present conduit.
  TimePoint last_heartbeat_;
  std::optional<TimePoint> stranded_since_;
  Condition changed_;
  Event stopped_;
  Gate background_;
};

}  // namespace covol
