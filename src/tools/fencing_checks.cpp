#include "tools/fencing_checks.h"

#include <algorithm>

#include "runtime/sync.h"

namespace covol {
namespace {

using enum Actor;

// How long after a barrier a late write is looked for, at least.
constexpr Duration kShortestWatch = std::chrono::milliseconds(100);
constexpr int kMaxScribbles = 1000;

Task<> expect_state(Trial& trial, std::optional<Actor> holder, std::optional<Actor> without) {
  std::vector<Actor> registered(kActors.begin(), kActors.end());
  std::erase(registered, without);
  co_await trial.expect_state(std::move(registered), holder);
}

Task<> reserve(Trial& trial) {
  const bool reserved = co_await trial.reserve(kHolder);
  if (reserved) co_return;
  // Tells somebody else's reservation from the array's fault.
  co_await expect_state(trial, std::nullopt, std::nullopt);
  trial.fail("reserving a free LUN met a reservation conflict");
}

// As in a running cluster.
Task<> assemble(Trial& trial) {
  for (const Actor actor : kActors) co_await trial.enrol(actor);
  co_await reserve(trial);
  co_await expect_state(trial, kHolder, std::nullopt);
}

Task<> preempt(Trial& trial, Actor actor, Actor whom) {
  const bool done = co_await trial.preempt(actor, whom);
  if (!done) trial.fail("a registered host's PREEMPT met a reservation conflict");
}

Task<> check_registering(Trial& trial) {
  for (const Actor actor : kActors) co_await trial.enrol(actor);
  co_await expect_state(trial, std::nullopt, std::nullopt);
}

Task<> check_evicting(Trial& trial) {
  co_await assemble(trial);
  co_await trial.expect_writes(kVictim, "a registered host");
  co_await preempt(trial, kHolder, kVictim);
  co_await trial.expect_fenced(kVictim, "an evicted host");
  co_await trial.expect_writes(kHolder, "after an eviction, the holder");
  co_await trial.expect_writes(kWitness, "after an eviction, a bystander");
  co_await expect_state(trial, kHolder, kVictim);
  const bool struck_back = co_await trial.preempt(kVictim, kHolder);
  if (struck_back) trial.fail("an evicted host can preempt the holder");
}

Task<> check_taking_over(Trial& trial) {
  co_await assemble(trial);
  co_await preempt(trial, kWitness, kHolder);
  co_await trial.expect_fenced(kHolder, "a deposed holder");
  co_await trial.expect_writes(kWitness, "the new holder");
  co_await trial.expect_writes(kVictim, "after a takeover, a bystander");
  co_await expect_state(trial, kWitness, kHolder);
}

Task<> challenge(Trial& trial, Actor challenger, std::vector<Actor>& winners) {
  const bool won = co_await trial.preempt(challenger, kHolder);
  if (won) winners.push_back(challenger);
}

Task<> check_racing(Trial& trial) {
  co_await assemble(trial);
  std::vector<Actor> winners;
  Gate race(trial.loop());
  race.spawn(challenge(trial, kVictim, winners));
  race.spawn(challenge(trial, kWitness, winners));
  co_await race.drain();
  if (winners.size() == 1) {
    co_await expect_state(trial, winners.front(), kHolder);
  } else {
    trial.fail(winners.empty() ? "two hosts preempted the holder at once, and both lost"
                               : "two hosts preempted the holder at once, and both won");
  }
}

Task<> check_rejoining(Trial& trial) {
  co_await assemble(trial);
  co_await trial.log_in_again(kHolder);
  co_await trial.enrol(kHolder);
  co_await preempt(trial, kHolder, kHolder);
  co_await trial.enrol(kHolder);
  co_await trial.expect_old_session_fenced();
  co_await trial.expect_writes(kHolder, "a holder that has logged in again");
  co_await expect_state(trial, kHolder, std::nullopt);
}

Task<> check_resetting(Trial& trial) {
  co_await assemble(trial);
  co_await preempt(trial, kHolder, kVictim);
  co_await trial.reset_lun(kHolder);
  co_await trial.expect_fenced(kVictim, "after a LUN RESET, an evicted host");
  co_await trial.expect_writes(kHolder, "after a LUN RESET, the holder");
  co_await expect_state(trial, kHolder, kVictim);
}

Task<> keep_scribbling(Trial& trial, std::size_t sector, Event& under_way) {
  bool allowed = true;
  for (int count = 0; allowed && count < kMaxScribbles; ++count) {
    allowed = co_await trial.scribble(kVictim, sector);
    under_way.set();
  }
}

// The victim is fenced, and dies, in the midst of its writes.
Task<> check_barrier(Trial& trial) {
  co_await assemble(trial);
  Loop& loop = trial.loop();
  const TimePoint start = loop.now();
  Event under_way(loop);
  Gate writers(loop);
  for (std::size_t sector = 0; sector < trial.scratch_sectors(); ++sector) {
    writers.spawn(keep_scribbling(trial, sector, under_way));
  }
  co_await under_way.wait();
  const Duration write_time = loop.now() - start;
  co_await preempt(trial, kHolder, kVictim);
  trial.hang_up(kVictim);
  co_await trial.reset_lun(kHolder);
  const Bytes at_barrier = co_await trial.read_scratch();
  co_await writers.drain();
  co_await sleep(loop, std::max(kShortestWatch, 2 * write_time));
  const Bytes later = co_await trial.read_scratch();
  if (later != at_barrier) trial.fail("an evicted host's write landed after the LUN RESET");
}

constexpr std::array kChecks = {
    FencingCheck{.name = "register",
                 .promise = "every session can register, and every path lists the same keys",
                 .script = check_registering,
                 .quick = true},
    FencingCheck{.name = "reserve",
                 .promise = "one host reserves; hosts with a key write, and others do not",
                 .script = check_reserving,
                 .quick = true,
                 .needs_hosts = true},
    FencingCheck{.name = "evict",
                 .promise = "PREEMPT stops every session of a host, and no other host",
                 .script = check_evicting,
                 .quick = true,
                 .needs_hosts = true},
    FencingCheck{.name = "takeover",
                 .promise = "PREEMPT moves the reservation, and stops the old holder",
                 .script = check_taking_over,
                 .quick = true,
                 .needs_hosts = true},
    FencingCheck{.name = "absent-key",
                 .promise = "PREEMPT of a key that is gone is refused",
                 .script = check_absent_key,
                 .quick = true},
    FencingCheck{.name = "race",
                 .promise = "of two hosts that preempt the holder at once, one wins",
                 .script = check_racing,
                 .needs_hosts = true,
                 .rounds = 10},
    FencingCheck{.name = "rejoin",
                 .promise = "a holder that logs in again keeps the LUN, and its old session stops",
                 .script = check_rejoining},
    FencingCheck{.name = "reset",
                 .promise = "LUN RESET works, and keeps the keys and the reservation",
                 .script = check_resetting,
                 .quick = true},
    FencingCheck{.name = "barrier",
                 .promise = "no write of an evicted host landed after the LUN RESET",
                 .script = check_barrier,
                 .needs_hosts = true,
                 .rounds = 4},
};

}  // namespace

std::span<const FencingCheck> fencing_checks() { return kChecks; }

Task<> check_reserving(Trial& trial) {
  co_await assemble(trial);
  const bool reserved_twice = co_await trial.reserve(kWitness);
  if (reserved_twice) trial.fail("a second host can reserve a LUN that is reserved");
  co_await trial.expect_writes(kHolder, "the holder");
  co_await trial.expect_writes(kWitness, "a registered host");
  co_await trial.withdraw(kVictim);
  co_await trial.expect_fenced(kVictim, "a host without a key");
}

Task<> check_absent_key(Trial& trial) {
  co_await trial.enrol(kHolder);
  const bool accepted = co_await trial.preempt(kHolder, kVictim);
  if (accepted) {
    trial.fail("PREEMPT of a key that is gone succeeds, so two hosts can both win a takeover");
  }
}

Task<UnmapFencing> measure_unmap(Trial& trial) {
  co_await trial.enrol(kHolder);
  const bool reserved = co_await trial.reserve(kHolder);
  if (!reserved) co_return UnmapFencing::kUnknown;
  // On a blank LUN, an UNMAP would leave no trace.
  const bool marked = co_await trial.scribble(kHolder, 0);
  const Bytes before = co_await trial.read_scratch();
  const std::optional<bool> by_outsider = co_await trial.unmap(kVictim);
  const Bytes after = co_await trial.read_scratch();
  if (!trial.ok() || !marked) co_return UnmapFencing::kUnknown;
  if (!by_outsider) co_return UnmapFencing::kUnsupported;
  if (*by_outsider || after != before) co_return UnmapFencing::kNotFenced;

  // An array may look at the reservation before it looks at the command.
  const std::optional<bool> by_holder = co_await trial.unmap(kHolder);
  if (!trial.ok()) co_return UnmapFencing::kUnknown;
  co_return by_holder.value_or(false) ? UnmapFencing::kFenced : UnmapFencing::kUnsupported;
}

Task<> measure_traits(Trial& trial, Validation& validation) {
  validation.volatile_cache = co_await trial.cache_may_be_volatile(kHolder);
  validation.unmap = co_await measure_unmap(trial);
}

}  // namespace covol
