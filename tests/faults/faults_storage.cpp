// The faults of paths and of the target.
#include "faults/faults.h"
#include "lun/scsi.h"

namespace covol::test {

using namespace std::chrono_literals;

void Faults::set_trouble(std::size_t node, std::size_t path, Trouble trouble) {
  nodes_[node].paths[path] = trouble;
  for (SimInitiator* initiator : nodes_[node].initiators) {
    initiator->set_cut(path, trouble == Trouble::kCut);
    initiator->set_silent(path, trouble == Trouble::kSilent);
    initiator->set_frozen(path, trouble == Trouble::kFrozen);
  }
}

Faults::Trouble Faults::any_trouble() { return static_cast<Trouble>(1 + dice_.below(3)); }

Task<> Faults::trouble_path(std::size_t node, std::size_t path, Trouble trouble, Duration time) {
  witness_.trace("node {}, path {}: trouble {}", node, path, raw(trouble));
  set_trouble(node, path, trouble);
  co_await last(time);
  set_trouble(node, path, Trouble::kNone);
}

// Reservation commands mark the delicate moments: registering, taking over and evicting.
void Faults::see_command(std::size_t node, std::size_t path, const ScsiCommand& command) {
  if (command.cdb[0] != raw(scsi::Opcode::kPersistentReserveOut) || healed_.is_set()) return;
  witness_.trace("node {}, path {}: reservation command {}", node, path, command.cdb[1]);
  if (nodes_[node].stall_reservation_command && dice_.one_in(2)) {
    nodes_[node].stall_reservation_command = false;
    witness_.count("reservation command stalled");
    active_.spawn(trouble_path(node, path, Trouble::kSilent, dice_.between(0s, 10s)));
  } else if (dice_.one_in(40)) {
    follow_up(node);
  }
}

Task<> Faults::lose_one_path(std::size_t node, Duration time) {
  return trouble_path(node, dice_.below(nodes_[node].paths.size()), any_trouble(), time);
}

Task<> Faults::lose_all_paths(std::size_t node, Duration time) {
  const Trouble trouble = any_trouble();
  for (std::size_t path = 0; path < nodes_[node].paths.size(); ++path) {
    active_.spawn(trouble_path(node, path, trouble, time));
  }
  co_await last(time);
}

// For long enough that other faults meet the forwarded I/O.
Task<> Faults::redirect_blocks(std::size_t node, Duration time) {
  active_.spawn(lose_all_paths(node, time + 4s));
  co_await last(1s);
  co_await harass_redirected(node, time + 3s);
}

Task<> Faults::drop_sessions(std::size_t node, Duration /*time*/) {
  cluster_.initiator(node).drop_sessions();
  co_return;
}

Task<> Faults::hold_commands(std::size_t node, Duration time) {
  SimInitiator& initiator = cluster_.initiator(node);
  initiator.hold();
  load_.drop_in(node, node);
  load_.hurry();
  co_await last(dice_.between(0s, std::min<Duration>(time, 50ms)));
  if (!dice_.one_in(3)) initiator.drop_sessions();
  co_await last(time);
  initiator.release();
}

Task<> Faults::stall_registering(std::size_t node, Duration time) {
  nodes_[node].stall_reservation_command = true;
  return drop_sessions(node, time);
}

Duration Faults::delay_of(const SimWrite& write) {
  const Node& node = nodes_.at(write.initiator.back() - '0');
  const Duration most =
      write.offset < DiskOffset{48 * kMiB} ? node.metadata_delay : node.data_delay;
  return most == 0s ? most : dice_.between(most / 2, most);
}

// The writes of a short moment stay in the storage for long, so that later ones overtake them.
Task<> Faults::slow_writes(std::size_t node, Duration time) {
  const bool forwarded = cluster_.volume(node).state().mode != VolumeMode::kDirect;
  const std::size_t writer = forwarded ? cluster_.coordinator().value_or(node) : node;
  // Where the barrier is no proof, safety assumes that the storage takes less than the wait.
  if (const Duration wait = cluster_.shape().barrier_wait; wait > 0s)
    time = std::min(time, wait * 9 / 10);
  Node& it = nodes_[writer];
  it.data_delay = time;
  it.metadata_delay = dice_.one_in(3) ? time : 0s;
  load_.drop_in(node, node);
  load_.hurry();
  co_await last(dice_.between(2ms, 30ms));
  it.data_delay = it.metadata_delay = 0s;
  // Whatever puts them in doubt.
  if (forwarded) {
    follow_up_with(dice_.one_in(2) ? node : writer,
                   {&Faults::break_streams, &Faults::break_streams, &Faults::drop_sessions,
                    &Faults::kill, &Faults::move, &Faults::partition});
  } else {
    follow_up_with(node, {&Faults::drop_sessions, &Faults::lose_all_paths, &Faults::lose_one_path,
                          &Faults::kill, &Faults::freeze, &Faults::partition, &Faults::move});
  }
  co_await last(time);
}

// The node is evicted while its writes are still in the storage, or its reads on their way.
Task<> Faults::vanish_while_writing(std::size_t node, Duration time) {
  if (cluster_.shape().barrier_wait == 0s && dice_.one_in(2)) nodes_[node].data_delay = 14s;
  load_.drop_in(node, node);
  co_await last(dice_.between(1ms, 5ms));
  nodes_[node].data_delay = 0s;
  if (!cluster_.is_running(node)) co_return;
  active_.spawn(want_file_after(0s, node));
  Task<> absence = dice_.one_in(3) ? kill(node, time + 5s) : freeze(node, time + 5s);
  co_await absence;
}

Task<> Faults::slow_resets(std::size_t node, Duration time) {
  cluster_.target().set_reset_delay(dice_.between(0s, 2s));
  follow_up(node);
  co_await last(time);
  cluster_.target().set_reset_delay(0s);
}

Task<> Faults::stall_array(std::size_t /*node*/, Duration time) {
  for (std::size_t node = 0; node < nodes_.size(); ++node) {
    for (std::size_t path = 0; path < nodes_[node].paths.size(); ++path) {
      active_.spawn(trouble_path(node, path, Trouble::kFrozen, time));
    }
  }
  co_await last(time);
}

Task<> Faults::restart_target(std::size_t node, Duration time) {
  cluster_.target().kill();
  return power_on_after(node, time);
}

Task<> Faults::cut_power(std::size_t node, Duration time) {
  if (cluster_.shape().target.volatile_cache) witness_.note_cache_loss();
  cluster_.target().power_cut();
  return power_on_after(node, time);
}

Task<> Faults::power_on_after(std::size_t node, Duration time) {
  co_await last(gentle_ ? time : time / 4);
  cluster_.target().power_on();
  if (gentle_ || !dice_.one_in(3)) co_return;
  // Catches writes while there is no reservation, and so no fence.
  const std::uint64_t writes = cluster_.target().counters().writes;
  while (cluster_.target().counters().writes == writes && !healed_.is_set()) co_await last(500us);
  if (cluster_.is_running(node)) co_await hold_commands(node, time);
}

}  // namespace covol::test
