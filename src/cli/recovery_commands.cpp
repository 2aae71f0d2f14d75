#include <fmt/core.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/context.h"
#include "cli/render.h"

namespace covol::cli {
namespace {

std::string render_grow_volume(const pb::GrowVolumeResponse& reply) {
  if (reply.size_bytes() == reply.former_size_bytes()) {
    return line_of(
        fmt::format("{} already fills its LUN, with {}. If the array shows the LUN as "
                    "larger, a path does not tell that yet: try again. tgt must be told to look at "
                    "its file anew.",
                    reply.volume(), format_size(reply.size_bytes())));
  }
  return line_of(fmt::format("Grew {} from {} to {}.", reply.volume(),
                             format_size(reply.former_size_bytes()),
                             format_size(reply.size_bytes())));
}

Status grow_volume(CommandContext& context) {
  pb::GrowVolumeRequest request;
  request.set_volume(context.given().text("NAME"));
  return context.ask("GrowVolume", request, render_grow_volume);
}

std::string render_adopt_volume(const pb::AdoptVolumeResponse& reply) {
  const std::string place = reply.mount_path().empty() ? "" : ", mounted at " + reply.mount_path();
  return line_of(fmt::format("Adopted volume {} on LUN {}{}", reply.volume().name(),
                             reply.volume().lun(), place));
}

Status adopt_volume(CommandContext& context) {
  pb::AdoptVolumeRequest request;
  request.set_lun(context.given().text("--lun"));
  request.set_name(context.given().text("--name"));
  request.set_force(context.given().has("--force"));
  return context.ask("AdoptVolume", request, render_adopt_volume);
}

std::string render_begin_backup(const pb::BeginBackupResponse& reply) {
  return line_of(
      fmt::format("LUN {} can be copied now. {} is file-redirected until 'covol backup "
                  "end', or {}.",
                  reply.lun(), reply.volume(), utc_time(reply.until())));
}

Status begin_backup(CommandContext& context) {
  pb::BeginBackupRequest request;
  request.set_volume(context.given().text("VOLUME"));
  if (const auto lifetime = context.given().duration("--expires")) {
    *request.mutable_lifetime() = to_message(*lifetime);
  }
  return context.ask("BeginBackup", request, render_begin_backup);
}

std::string render_end_backup(const pb::EndBackupResponse& reply) {
  return line_of(fmt::format("The backup of {} has ended.{}", reply.volume(),
                             reply.redirected() ? " 'volume redirect' is still on." : "")) +
         pending_list(reply.pending());
}

Status end_backup(CommandContext& context) {
  pb::EndBackupRequest request;
  request.set_volume(context.given().text("VOLUME"));
  return context.ask("EndBackup", request, render_end_backup);
}

}  // namespace

std::vector<Command> recovery_commands() {
  const Parameter volume = operand("VOLUME", Takes::kVolume, "The volume's name");
  return {
      {.noun = "volume",
       .verb = "grow",
       .summary = "Make a volume as large as its LUN has become",
       .examples = {"covol volume grow Volume1"},
       .parameters = {operand("NAME", Takes::kVolume, "The volume's name")},
       .run = grow_volume,
       .details = "Grow the LUN on the array first. The volume stays in use, and cannot shrink."},
      {.noun = "volume",
       .verb = "adopt",
       .summary = "Take in the volume of a lost cluster, or an array's copy",
       .examples = {"covol volume adopt --lun naa.60014051",
                    "covol volume adopt --lun naa.60014052 --name Monday"},
       .parameters = {option("--lun", "LUN", Takes::kLun, "An id from 'covol lun list'").required(),
                      option("--name", "NAME", Takes::kText,
                             "Its name (default the old one, with -copy if that is taken)"),
                      flag("--force", "Also remove the keys of hosts that are strangers to it")},
       .run = adopt_volume,
       .details = "The volume gets a new identity, so its former cluster can no longer mount it.\n"
                  "This takes some seconds, in which the LUN is watched for heartbeats.\n"
                  "If it is cut short, run it again."},
      {.noun = "backup",
       .verb = "begin",
       .summary = "Put every write on the LUN, and leave the writing to the owner",
       .examples = {"covol backup begin Volume1", "covol backup begin Volume1 --expires 4h"},
       .parameters = {volume, option("--expires", "TIME", Takes::kDuration,
                                     "When it ends by itself (default 30m, at most 1d)")},
       .run = begin_backup,
       .details = "Take the array's snapshot once this has succeeded. Run it again for more time."},
      {.noun = "backup",
       .verb = "end",
       .summary = "Go back to direct I/O",
       .examples = {"covol backup end Volume1"},
       .parameters = {volume},
       .run = end_backup,
       .details = "The exit status is 1 if the backup had ended already, as by its time limit."},
  };
}

}  // namespace covol::cli
