#include "volume/preflight.h"

#include <fmt/core.h>

#include "format/label.h"
#include "format/layout.h"
#include "lun/probe.h"
#include "membership/heartbeat.h"

namespace covol {
namespace {

constexpr Duration kTwinWatch = 4 * kHeartbeatInterval;
constexpr Duration kForwarderSearchLimit = std::chrono::milliseconds(500);
// With its own paths. A silent portal takes longer to give up on than the others wait for the node.
constexpr Duration kSuccessorsPatience = std::chrono::milliseconds(200);
constexpr Duration kForwardedLimit = std::chrono::seconds(10);

Status check_label(const Result<Label>& label, const VolumeConfig& config) {
  if (label.is(Errc::kNotFound)) {
    return Error{Errc::kRefused,
                 "the LUN no longer holds a Covol label; check what the array presents there"};
  }
  if (!label.ok()) return label.error();
  if (label->volume != config.id || label->cluster != config.cluster) {
    return Error{Errc::kRefused,
                 fmt::format("the LUN now holds another Covol volume, \"{}\"; unless another "
                             "cluster has adopted this one, check what the array presents there",
                             label->name)};
  }
  if (label->lun_id != config.lun_id) {
    return Error{Errc::kRefused, fmt::format("the LUN is a copy of {}, which is where the volume "
                                             "was made; present that LUN instead",
                                             label->lun_id)};
  }
  return {};
}

Task<Result<Preflight>> examine(Loop& loop, DiskReader& disk, LunInfo info,
                                const VolumeConfig& config, std::uint64_t predecessor) {
  if (info.size_bytes < layout::kMinLunBytes) {
    co_return Error{Errc::kRefused, "the LUN has shrunk; restore its size on the array"};
  }
  const Result<Label> label = co_await read_label(disk);
  if (const Status ours = check_label(label, config); !ours.ok()) co_return ours.error();
  MirrorState unused;
  const Result<Roster> roster = co_await read_roster(disk, config.id, unused);
  if (roster.ok() && roster->bans(config.self)) co_return removed_error();

  const Result<Slot> slot = co_await read_slot(disk, config.id, config.self);
  if (!slot.ok()) co_return slot.error();
  if (slot->process != 0 && slot->process != predecessor && !slot->stopped) {
    co_await sleep(loop, kTwinWatch);
    const Result<Slot> later = co_await read_slot(disk, config.id, config.self);
    if (!later.ok()) co_return later.error();
    if (*later != *slot) co_return twin_error();
  }
  co_return Preflight{std::move(info), *slot};
}

// Nothing if no coordinator can forward.
Task<std::optional<Result<Preflight>>> examine_through_coordinator(Loop& loop, Peers& peers,
                                                                   const VolumeConfig& config,
                                                                   std::uint64_t predecessor,
                                                                   Cancellation cancellation) {
  const std::vector<Candidacy> answers = co_await peers.canvass(kForwarderSearchLimit);
  const std::optional<Candidacy> forwarder = find_forwarder(answers);
  if (!forwarder || cancellation.cancelled()) co_return std::nullopt;
  const auto conduit = std::make_shared<Conduit>(loop);
  const auto close = [conduit] { conduit->close(); };
  cancellation.on_cancel(close);
  const TimerId deadline = loop.start_timer(kForwardedLimit, close);
  std::optional<Result<Preflight>> found;
  const bool opened = co_await conduit->open(peers, forwarder->node);
  if (opened) found = co_await examine(loop, *conduit, conduit->info(), config, predecessor);
  if (!conduit->is_open()) found.reset();
  loop.cancel_timer(deadline);
  conduit->close();
  co_await conduit->drain();
  co_return found;
}

// The search for a path of this node's own.
struct Probing {
  explicit Probing(Loop& loop) : ended(loop) {}

  Task<> run(Loop& loop, PathSource& paths, std::string lun_id, Cancellation rival) {
    opened = co_await LunProbe::open(loop, paths, std::move(lun_id), cancellation);
    if (opened.ok()) rival.cancel();
    ended.set();
  }

  Cancellation cancellation;
  Result<std::unique_ptr<LunProbe>> opened = Error{};
  Event ended;
};

}  // namespace

Task<Result<Preflight>> run_preflight(Loop& loop, PathSource& paths, Peers& peers,
                                      const VolumeConfig& config, std::uint64_t predecessor,
                                      Cancellation cancellation) {
  Probing probing(loop);
  const Cancellation forwarding;
  cancellation.on_cancel([first = probing.cancellation, forwarding] {
    first.cancel();
    forwarding.cancel();
  });
  Gate gate(loop);
  gate.spawn(probing.run(loop, paths, config.lun_id, forwarding));
  std::optional<Result<Preflight>> found;
  if (predecessor != 0) {
    co_await probing.ended.wait_for(kSuccessorsPatience);
    if (!probing.ended.is_set()) {
      found = co_await examine_through_coordinator(loop, peers, config, predecessor, forwarding);
    }
    if (found && !found->ok()) found.reset();
    if (found) probing.cancellation.cancel();
  }
  co_await gate.drain();
  if (!found && probing.opened.ok()) {
    LunProbe& probe = **probing.opened;
    co_return co_await examine(loop, probe, probe.info(), config, predecessor);
  }

  if (!found) {
    found = co_await examine_through_coordinator(loop, peers, config, predecessor, forwarding);
  }
  if (!found) co_return probing.opened.error();
  if (const std::optional<std::uint64_t> cap = paths.transfer_cap_bytes(); cap && found->ok()) {
    std::uint32_t& most = (*found)->lun.max_transfer_bytes;
    most = static_cast<std::uint32_t>(std::min<std::uint64_t>(most, *cap));
  }
  co_return *found;
}

}  // namespace covol
