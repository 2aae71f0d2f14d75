// Free space and pools.
#include <algorithm>

#include "base/log.h"
#include "catalog/contents.h"
#include "catalog/space.h"
#include "coordinator/service.h"

namespace covol {
namespace {

constexpr Duration kFullnessReportInterval = std::chrono::minutes(1);

}  // namespace

Task<msg::Reply> Service::handle(Call& /*call*/, const op::GetSpace& /*get*/) {
  co_return msg::Reply{.response = encode(space::usage(state_.catalog.counters()))};
}

Task<msg::Reply> Service::handle(Call& call, const op::CheckRoom& check) {
  const Call::Work work = [&](Transaction& txn) -> Result<Bytes> {
    if (check.blocks.empty()) return respond(space::check_room(txn));
    // What is in a pool may have been used already.
    const std::uint64_t free_blocks =
        space::usage(txn.counters).free_bytes / kBlockBytes - txn.counters.pooled_blocks;
    const Range blocks = check.blocks.clipped_to(Range::all());
    if (blocks.size() <= free_blocks ||
        blocks.size() <= free_blocks + contents::mapped_blocks(txn, check.inode, blocks)) {
      return respond(Status{});
    }
    return Error{Errc::kNoSpace, "the volume has not that much space"};
  };
  msg::Reply reply = co_await call.ask(work);
  if (!reply.error || reply.error->code != Errc::kNoSpace) co_return reply;
  const Status made = co_await make_room();
  if (!made.ok()) co_return failure(made.error());
  co_return co_await call.ask(work);
}

Task<msg::Reply> Service::handle(Call& call, const op::Refill& refill) {
  const Call::Work work = [&](Transaction& txn) {
    return respond(space::lend(txn, call.incarnation(), refill.wanted_blocks));
  };
  return refill.urgent ? change_making_room(call, {}, work) : call.change({}, work);
}

Task<msg::Reply> Service::change_making_room(Call& call, std::vector<InodeId> expected,
                                             Call::Work work) {
  msg::Reply reply = co_await call.change(std::move(expected), work);
  if (!reply.error || reply.error->code != Errc::kNoSpace) co_return reply;
  const Status made = co_await make_room();
  if (!made.ok()) co_return failure(made.error());
  reply = co_await call.change({}, work);
  if (reply.error && reply.error->code == Errc::kNoSpace)
    report_fullness(call.node(), *reply.error);
  co_return reply;
}

void Service::report_fullness(NodeId refused, const Error& cause) {
  const TimePoint now = state_.loop.now();
  if (now < next_fullness_report_) return;
  next_fullness_report_ = now + kFullnessReportInterval;
  log::warning("{}: {}; delete something, or grow it", state_.name, cause.message);
  state_.node.record({EventKind::kRefusedSpace, refused, cause.message});
}

Task<Status> Service::make_room() {
  std::vector<NodeId> everybody;
  for (const auto& [node, member] : state_.members.all()) everybody.push_back(node);
  Task<Status> shedding = state_.members.demand(std::move(everybody), msg::Shed{});
  Status status = co_await shedding;
  if (status.ok()) status = co_await reaper_.sweep();
  if (status.ok()) status = co_await unmapper_.free_all();
  co_return status;
}

Task<msg::Reply> Service::handle(Call& call, const op::ReturnSpace& returned) {
  return call.change({}, [&](Transaction& txn) -> Result<Bytes> {
    if (returned.blocks.size() > op::kMaxRangesPerReturn ||
        std::ranges::any_of(returned.blocks, &Range::empty)) {
      return Error{Errc::kProtocol, "a node returned a malformed list of blocks"};
    }
    for (const Range blocks : returned.blocks) {
      const Status taken = space::take_from_pool(txn, call.incarnation(), blocks);
      if (!taken.ok()) return taken.error();
      space::release(txn, blocks);
    }
    return respond(Status{});
  });
}

Task<msg::Reply> Service::handle(Call& call, const op::DissolvePool& /*dissolve*/) {
  return call.change({}, [&](Transaction& txn) -> Result<Bytes> {
    space::dissolve_pool(txn, call.incarnation());
    return encode(std::ranges::count(space::borrowers(txn), call.incarnation()) == 0);
  });
}

}  // namespace covol
