#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "cli/align_order.h"
#include "cli/align_report.h"
#include "cli/commands.h"
#include "cli/context.h"
#include "cli/interruption.h"
#include "platform/subprocess.h"

namespace covol::cli {
namespace {

using Moves = Repeated<pb::AlignmentMove>;

Result<pb::GetAlignmentResponse> fetch_alignment(CommandContext& context) {
  return context.call<pb::GetAlignmentResponse>("GetAlignment", pb::GetAlignmentRequest());
}

std::string describe(const pb::AlignmentMove& move) {
  return fmt::format("{} from {} to {}", move.workload().empty() ? move.volume() : move.workload(),
                     move.from_node(), move.to_node());
}

bool is_planned(const pb::AlignmentMove& move) {
  return move.outcome() == pb::ALIGNMENT_OUTCOME_PLANNED;
}

Status run_command(CommandContext& context, const pb::AlignmentMove& move) {
  const Status ran = run_program({.arguments = {move.command().begin(), move.command().end()},
                                  .output_to_errors = context.json()});
  if (ran.ok()) return {};
  return Error{ran.error().code, fmt::format("{} {}", move.command(0), ran.error().message)};
}

Status change_owner(CommandContext& context, const pb::AlignmentMove& move) {
  pb::MoveVolumeRequest request;
  request.set_volume(move.volume());
  request.set_node(move.to_node());
  return status_of(context.call<pb::MoveVolumeResponse>("MoveVolume", request));
}

Status make_move(CommandContext& context, const Interruption& interruption,
                 pb::AlignmentMove& move) {
  if (interruption.requested()) {
    return Error{Errc::kStopped, "interrupted; 'covol align' shows what is left to do"};
  }
  context.progress("Moving " + describe(move));
  const Status made =
      move.workload().empty() ? change_owner(context, move) : run_command(context, move);
  move.set_outcome(made.ok() ? pb::ALIGNMENT_OUTCOME_DONE : pb::ALIGNMENT_OUTCOME_FAILED);
  if (made.ok()) return {};
  move.set_problem(printable(made.error().message));
  return Error{made.error().code, fmt::format("cannot move {}: {}; no later move was tried",
                                              describe(move), made.error().message)};
}

// A migration can take minutes, in which its successor's target may be drained or fill up. So each
// move must be in the plan that was shown, and in one made just before its turn.
Status move_workloads(CommandContext& context, Moves& moves) {
  const Interruption interruption;
  for (pb::AlignmentMove* move = moves.empty() ? nullptr : &moves[0]; move != nullptr;) {
    if (Status made = make_move(context, interruption, *move); !made.ok()) return made;
    if (std::ranges::none_of(moves, is_planned)) break;
    const Result<pb::GetAlignmentResponse> fresh = fetch_alignment(context);
    if (!fresh.ok()) return fresh.error().within("cannot check the remaining moves");
    move = next_move(moves, fresh->workload_plan().moves());
  }
  for (pb::AlignmentMove& move : moves) {
    if (!is_planned(move)) continue;
    move.set_outcome(pb::ALIGNMENT_OUTCOME_DROPPED);
    context.progress(fmt::format("Not moving {}, as the cluster has changed", describe(move)));
  }
  return {};
}

// These are quick, and half of a swap would be missing from a fresh plan.
Status move_owners(CommandContext& context, Moves& moves) {
  const Interruption interruption;
  for (pb::AlignmentMove& move : moves) {
    if (Status made = make_move(context, interruption, move); !made.ok()) return made;
  }
  return {};
}

Status apply(CommandContext& context, pb::GetAlignmentResponse& reply, bool owners) {
  Moves& moves =
      *(owners ? reply.mutable_owner_plan() : reply.mutable_workload_plan())->mutable_moves();
  if (!owners && !moves.empty() && moves[0].command().empty()) {
    return Error{Errc::kRefused,
                 "no command is set for moving a workload; set one as 'covol align --help' shows, "
                 "or run 'covol align --move-owners'"};
  }
  if (!context.json()) {
    Status shown =
        context.print(workloads_text(reply) +
                      (owners ? owner_plan_text(reply) : workload_plan_text(reply)) + "\n");
    if (!shown.ok()) return shown;
  }
  const Status moved = owners ? move_owners(context, moves) : move_workloads(context, moves);
  const std::int64_t done =
      std::ranges::count(moves, pb::ALIGNMENT_OUTCOME_DONE, &pb::AlignmentMove::outcome);
  const Status shown =
      context.json()
          ? context.print_json(reply)
          : context.print(fmt::format("Made {} of {}.\n", done, count_of(moves.size(), "move")));
  return moved.ok() ? shown : moved;
}

Status align_workloads(CommandContext& context) {
  Result<pb::GetAlignmentResponse> reply = fetch_alignment(context);
  if (!reply.ok()) return reply.error();
  const bool owners = context.given().has("--move-owners");
  if (owners || context.given().has("--apply")) return apply(context, *reply, owners);
  return context.show(*reply, alignment_text);
}

}  // namespace

std::vector<Command> align_command() {
  return {
      {.noun = "align",
       .summary = "Show which workloads run away from their volumes' owners, and plan moves",
       .examples = {"covol align  # Changes nothing.", "covol align --move-owners",
                    "covol align --apply"},
       .parameters = {flag("--apply", "Move the workloads, by running align_command for each"),
                      flag("--move-owners", "Move the volumes' ownership to the workloads instead")
                          .excluding("--apply")},
       .run = align_workloads,
       .details =
           "A workload is a top-level folder, or what the setting workload_pattern matches.\n"
           "--apply runs the setting align_command on this machine, without a shell, and stops at "
           "the first failure.\nIt replaces {workload}, {volume}, {from} and {to}. For libvirt:\n"
           "  covol cluster set align_command 'virsh --connect qemu+ssh://{from}/system migrate "
           "--live --persistent --undefinesource --domain {workload} --desturi "
           "qemu+ssh://{to}/system'"},
  };
}

}  // namespace covol::cli
