#include "client/allocator.h"

#include <algorithm>

namespace covol {
namespace {

// A refill doubles while they follow each other quickly, and halves when they do not.
constexpr std::uint64_t kMinRefillBlocks = 8 * kMiB / kBlockBytes;
constexpr std::uint64_t kMaxRefillBlocks = 512 * kMiB / kBlockBytes;
constexpr Duration kQuickRefill = std::chrono::seconds(2);
constexpr std::uint64_t kMaxScrapBlocks = 64 * kMiB / kBlockBytes;

}  // namespace

Task<Result<Extent>> Allocator::allocate(InodeId inode, Range hole, bool large_file) {
  using Placement = Pool::Placement;
  const Placement preferred = large_file ? Placement::kWindowed : Placement::kPacked;
  for (;;) {
    const auto extent = pool_.place(inode, hole, tight_ ? Placement::kScattered : preferred);
    if (extent) {
      if (!tight_ && !refilling_ahead_ && pool_.whole_blocks() < refill_blocks_ / 2) {
        gate_.spawn(refill_ahead());
      }
      co_return *extent;
    }
    if (tight_ && pool_.has_windows()) {
      pool_.release_all_windows();
      co_await sweep();
      continue;
    }
    const bool urgent = tight_;
    const Status refilled = co_await refill(urgent, round_up(hole.size(), Pool::kWindowBlocks));
    if (!refilled.ok() && (urgent || !refilled.is(Errc::kNoSpace))) co_return refilled.error();
  }
}

Task<Status> Allocator::refill(bool urgent, std::uint64_t needed_blocks) {
  const std::uint64_t refills_before = refills_;
  const auto turn = co_await refill_turn_.acquire();
  if (refills_ != refills_before) co_return Status{};

  const bool quick = loop_.now() - last_refill_ < kQuickRefill;
  refill_blocks_ = std::clamp(quick ? refill_blocks_ * 2 : refill_blocks_ / 2, kMinRefillBlocks,
                              kMaxRefillBlocks);
  auto asking = link_.call(op::Refill{std::max(refill_blocks_, needed_blocks), urgent});
  const Result<std::vector<Range>> lent = co_await asking;
  last_refill_ = loop_.now();
  tight_ = true;
  if (!lent.ok()) co_return lent.error();
  ++refills_;
  std::uint64_t lent_blocks = 0;
  for (const Range blocks : *lent) {
    pool_.add(blocks);
    lent_blocks += blocks.size();
    tight_ = tight_ && blocks.size() < Pool::kWindowBlocks;
  }
  // The coordinator lends less as the volume fills; asking again and again would defeat that.
  refill_blocks_ = std::min(refill_blocks_, round_up(lent_blocks, Pool::kWindowBlocks));
  co_return Status{};
}

Task<> Allocator::refill_ahead() {
  refilling_ahead_ = true;
  // A write that needs the blocks asks again, and reports the failure.
  [[maybe_unused]] const Status refilled = co_await refill(false);
  refilling_ahead_ = false;
}

Task<> Allocator::sweep() {
  while (!pool_.sweep()) co_await yield(loop_);
}

Task<Status> Allocator::give_back(bool scraps_only) {
  for (;;) {
    op::ReturnSpace returned{pool_.take_out(op::kMaxRangesPerReturn, scraps_only)};
    if (returned.blocks.empty()) co_return Status{};
    const Result<op::Done> done = co_await link_.call(std::move(returned));
    if (!done.ok()) co_return done.error();
  }
}

Task<Status> Allocator::dissolve_inherited() {
  for (;;) {
    const op::DissolvePool request;
    const Result<bool> empty = co_await link_.call(request);
    if (!empty.ok() || *empty) co_return status_of(empty);
  }
}

Task<Status> Allocator::shed() {
  tight_ = true;
  pool_.release_all_windows();
  co_await sweep();
  co_return co_await give_back(false);
}

Task<Status> Allocator::tidy() {
  co_await sweep();
  if (pool_.scrap_blocks() <= kMaxScrapBlocks) co_return Status{};
  co_return co_await give_back(true);
}

}  // namespace covol
