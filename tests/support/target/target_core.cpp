#include "support/target/target_core.h"

#include <algorithm>

#include "base/checksum.h"
#include "support/target/replies.h"
#include "support/target/reports.h"

namespace covol::test {

using scsi::Opcode;
using namespace std::chrono_literals;

namespace {

bool is_io(Opcode opcode) {
  return opcode == Opcode::kRead16 || opcode == Opcode::kWrite16 ||
         opcode == Opcode::kSynchronizeCache10;
}

// A port that is not active takes only the commands that SPC-4 demands of its state.
std::optional<ScsiReply> refusal_by_port(PortAccess access, Opcode opcode) {
  if (carries_io(access) || opcode == Opcode::kInquiry || opcode == Opcode::kMaintenanceIn) {
    return std::nullopt;
  }
  if (access != PortAccess::kStandby) {
    const bool transitioning = access == PortAccess::kTransitioning;
    return check_condition(scsi::kSenseNotReady, 0x04, transitioning ? 0x0a : 0x0c);
  }
  if (opcode == Opcode::kPersistentReserveIn || opcode == Opcode::kPersistentReserveOut ||
      opcode == Opcode::kModeSense6) {
    return std::nullopt;
  }
  return check_condition(scsi::kSenseNotReady, 0x04, 0x0b);
}

}  // namespace

TargetCore::TargetCore(SimLoop& sim_loop, SimTargetOptions target_options)
    : loop(sim_loop), options(std::move(target_options)), medium(loop, options.sector_bytes) {}

std::optional<SessionId> TargetCore::log_in(Login login, std::function<void()> dropped) {
  if (!powered) return std::nullopt;
  std::erase_if(sessions_, [&](const auto& entry) {
    const Login& old = entry.second.login;
    const bool replaced = login.member && old.member == login.member &&
                          old.initiator == login.initiator && options.login_ends_predecessor;
    if (replaced) entry.second.dropped();
    return replaced;
  });
  const SessionId id{++counters.logins};
  sessions_[id] = {std::move(login), std::move(dropped), {kResetReply}};
  return id;
}

void TargetCore::log_out(SessionId session) { sessions_.erase(session); }

void TargetCore::receive(SessionId session, const ScsiCommand& command, Bytes data_out,
                         Answer answer) {
  if (!sessions_.contains(session)) return;
  const ByteView cdb = std::as_bytes(std::span(command.cdb));
  trace(session, cdb, data_out);
  const auto opcode = static_cast<Opcode>(command.cdb[0]);
  const std::size_t path = sessions_.at(session).login.path;
  if (is_io(opcode)) ++counters.io_by_path[path];
  if (const std::optional<ScsiReply> refusal = refuse(session, command)) {
    answer(*refusal, {});
    return;
  }
  if (is_io(opcode)) {
    start_job(session, cdb, std::move(data_out), std::move(answer));
  } else if (opcode == Opcode::kPersistentReserveOut) {
    answer(change_reservations(session, cdb, data_out), {});
  } else if (std::optional<Bytes> report = make_report(cdb, path, options, reservations)) {
    answer(kGoodReply, std::move(*report));
  } else {
    const bool known = opcode == Opcode::kInquiry || opcode == Opcode::kPersistentReserveIn;
    answer(known ? kBadFieldReply : kBadOpcodeReply, {});
  }
}

// As on tgt, a reset takes the jobs over from an earlier one, which is then never answered.
void TargetCore::reset_lun(SessionId session, std::function<void()> answer) {
  if (!sessions_.contains(session)) return;
  trace(session, {}, {});
  ++counters.resets;
  for (auto& [id, other] : sessions_) other.attentions.push_back(kResetReply);
  const auto reset = std::make_shared<Reset>(Reset{jobs_.size(), std::move(answer)});
  for (auto& [number, job] : jobs_) job.reset = reset;
  if (jobs_.empty()) reset->answer();
}

void TargetCore::power_cut() {
  powered = false;
  for (auto& [number, job] : std::exchange(jobs_, {})) {
    if (job.opcode == raw(Opcode::kWrite16)) medium.write(job.offset, job.data_out);
  }
  medium.lose_power();
  reservations = {};
  for (const auto& [id, session] : std::exchange(sessions_, {})) session.dropped();
}

void TargetCore::set_port(std::size_t path, PortAccess access, bool announce) {
  options.ports.at(path) = access;
  if (!announce) return;
  for (auto& [id, session] : sessions_) {
    session.attentions.push_back(check_condition(scsi::kSenseUnitAttention, 0x2a, 0x06));
  }
}

Duration TargetCore::leg() {
  return loop.one_in(32) ? loop.between(0us, 2ms) : loop.between(10us, 150us);
}

void TargetCore::trace(SessionId session, ByteView cdb, ByteView data_out) {
  const auto now = static_cast<std::uint64_t>(loop.now().time_since_epoch().count());
  trace_hash = checksum(data_out, checksum(cdb, trace_hash + now) + raw(session));
}

std::optional<ScsiReply> TargetCore::refuse(SessionId session, const ScsiCommand& command) {
  const auto opcode = static_cast<Opcode>(command.cdb[0]);
  std::deque<ScsiReply>& attentions = sessions_.at(session).attentions;
  if (opcode != Opcode::kInquiry && !attentions.empty()) {
    const ScsiReply attention = attentions.front();
    attentions.pop_front();
    return attention;
  }
  if (!options.ports.empty()) {
    const PortAccess access = options.ports.at(sessions_.at(session).login.path);
    if (const std::optional<ScsiReply> refusal = refusal_by_port(access, opcode)) return refusal;
  }
  const bool needs_write_access = opcode == Opcode::kWrite16 || opcode == Opcode::kModeSense6 ||
                                  opcode == Opcode::kSynchronizeCache10;
  if (needs_write_access && !may_write(session)) return kConflictReply;
  if (opcode == Opcode::kRead16 && !reservations.may_read(session)) return kConflictReply;
  return intercept_hook ? intercept_hook(command) : std::nullopt;
}

bool TargetCore::may_write(SessionId session) const {
  if (!options.like_lio) return reservations.may_write(session);
  return std::ranges::any_of(sessions_, [&](const auto& entry) {
    return entry.second.login.initiator == sessions_.at(session).login.initiator &&
           reservations.may_write(entry.first);
  });
}

ScsiReply TargetCore::change_reservations(SessionId session, ByteView cdb, ByteView parameters) {
  std::vector<Reservations::Notice> notices;
  const ScsiReply reply = reservations.change(session, cdb, parameters, notices);
  for (const Reservations::Notice& notice : notices) {
    for (auto& [id, other] : sessions_) {
      if ((id == notice.session) == notice.to_the_others) continue;
      other.attentions.push_back(check_condition(scsi::kSenseUnitAttention, 0x2a, notice.ascq));
    }
  }
  return reply;
}

void TargetCore::start_job(SessionId session, ByteView cdb, Bytes data_out, Answer answer) {
  Job job{.opcode = raw(cdb[0]),
          .initiator = sessions_.at(session).login.initiator,
          .data_out = std::move(data_out),
          .writes_before = medium.writes_so_far(),
          .answer = std::move(answer)};
  const bool is_write = job.opcode == raw(Opcode::kWrite16);
  if (job.opcode != raw(Opcode::kSynchronizeCache10)) {
    const std::uint64_t sectors = options.size_bytes / options.sector_bytes;
    const std::uint64_t first = scsi::load(cdb, 2, 8);
    const std::uint64_t count = scsi::load(cdb, 10, 4);
    const std::uint64_t bytes = count * options.sector_bytes;
    if (first > sectors || count > sectors - first) return job.answer(kOutOfRangeReply, {});
    if (options.max_transfer_bytes != 0 && bytes > options.max_transfer_bytes) {
      return job.answer(kBadFieldReply, {});
    }
    INVARIANT(!is_write || bytes == job.data_out.size());
    job.offset = first * options.sector_bytes;
    job.read_bytes = is_write ? 0 : bytes;
  }
  const std::uint64_t number = ++jobs_started_;
  jobs_.emplace(number, std::move(job));
  loop.start_timer(leg() + (is_write ? write_delay : Duration::zero()),
                   [self = shared_from_this(), number] { self->finish_job(number); });
}

void TargetCore::finish_job(std::uint64_t number) {
  const auto waiting = jobs_.find(number);
  if (waiting == jobs_.end()) return;
  if (waiting->second.opcode == raw(Opcode::kWrite16) && write_hook) {
    // Copies, since the hook may replace itself or cut the power.
    const auto hook = write_hook;
    const Job write = waiting->second;
    hook({write.initiator, DiskOffset{write.offset}, write.data_out});
  }
  auto entry = jobs_.extract(number);
  if (!entry) return;
  Job& job = entry.mapped();
  Bytes data_in;
  if (job.opcode == raw(Opcode::kRead16)) {
    ++counters.reads;
    data_in = medium.read(job.offset, job.read_bytes);
  } else if (job.opcode == raw(Opcode::kWrite16)) {
    ++counters.writes;
    medium.write(job.offset, std::move(job.data_out));
    if (!options.volatile_cache) medium.flush_all();
  } else {
    ++counters.flushes;
    medium.flush(job.writes_before);
  }
  job.answer(kGoodReply, std::move(data_in));
  if (job.reset && --job.reset->busy == 0) job.reset->answer();
}

}  // namespace covol::test
