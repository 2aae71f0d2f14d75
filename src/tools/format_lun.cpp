#include "tools/format_lun.h"

#include <fmt/core.h>

#include "base/text.h"
#include "catalog/schema.h"
#include "format/layout.h"
#include "format/roster.h"
#include "lun/lun.h"
#include "lun/probe.h"
#include "tools/brief_use.h"
#include "tools/one_path.h"
#include "tools/seized_disk.h"
#include "tools/survey.h"

namespace covol {
namespace {

constexpr Duration kFormatLimit = std::chrono::seconds(60);
// Other software keeps signatures at the end of a disk too.
constexpr std::uint64_t kWipedTailBytes = kMiB;

constexpr std::string_view kRemedy =
    "check that it is the right LUN and that nothing uses it, then add --force to erase it";

// What the checks saw, and formatting therefore may replace.
struct Findings {
  LunInfo lun;
  std::optional<Reservation> reservation;
  std::string contents;
};

std::string describe_key(const FormatRequest& request, ReservationKey key) {
  const std::optional<NodeId> node = node_of_key(request.cluster, key);
  return node ? fmt::format("node {} of this cluster, which may be formatting it", raw(*node))
              : fmt::format("a foreign initiator, with key {}", to_string(key));
}

Error refusal(const std::string& cause) {
  return {Errc::kRefused, fmt::format("the LUN {}; {}", cause, kRemedy)};
}

Task<Result<Findings>> inspect(Loop& loop, LunProbe& probe, const FormatRequest& request) {
  if (probe.info().size_bytes < layout::kMinLunBytes) {
    co_return Error{
        Errc::kRefused,
        fmt::format("the LUN is too small: it has {}, and a volume needs at least {}; "
                    "grow it on the array",
                    format_size(probe.info().size_bytes), format_size(layout::kMinLunBytes))};
  }
  const Result<std::optional<Reservation>> reservation = co_await probe.reservation();
  if (!reservation.ok()) co_return reservation.error();
  // An exclusive reservation keeps us from reading, and is reason enough to refuse.
  const Result<Survey> survey = co_await survey_lun(loop, probe, probe.info().size_bytes);
  const Findings findings{probe.info(), *reservation, survey.ok() ? survey->contents : ""};
  if (request.force) co_return findings;

  const ReservationKey own = reservation_key(request.cluster, request.self);
  const std::optional<Reservation>& held = *reservation;
  if (survey.ok() && !survey->contents.empty()) {
    const bool foreign = survey->label && survey->label->cluster != request.cluster;
    co_return refusal(
        "holds " + survey->contents +
        (foreign ? ", of another cluster, which 'covol volume adopt' could take over" : ""));
  }
  if (held && held->holder != own) {
    co_return refusal("has a reservation held by " + describe_key(request, held->holder));
  }
  if (!survey.ok()) co_return survey.error();
  const Result<std::vector<ReservationKey>> keys = co_await probe.keys();
  if (!keys.ok()) co_return keys.error();
  for (const ReservationKey key : *keys) {
    if (!node_of_key(request.cluster, key)) {
      co_return refusal("has a reservation key registered by " + describe_key(request, key));
    }
  }
  co_return findings;
}

// Two targets that were set up alike can give different LUNs one id, so every path is looked at.
Task<Result<Findings>> inspect_paths(Loop& loop, PathSource& paths, const FormatRequest& request) {
  Result<Findings> agreed = Error{Errc::kNotFound, "no path leads to the LUN"};
  for (std::size_t index = 0; index < paths.path_count(); ++index) {
    OnePath path(paths, index);
    const Result<std::unique_ptr<LunProbe>> probe =
        co_await LunProbe::open(loop, path, request.lun_id);
    if (!probe.ok()) {
      if (agreed.is(Errc::kNotFound)) agreed = probe.error();
      continue;
    }
    Result<Findings> found = co_await inspect(loop, **probe, request);
    if (!found.ok()) co_return found;
    if (agreed.ok() &&
        (agreed->lun.size_bytes != found->lun.size_bytes || agreed->contents != found->contents)) {
      co_return Error{Errc::kRefused,
                      fmt::format("{} shows a different LUN under the same id than another portal "
                                  "does; give each LUN an id of its own on the array",
                                  paths.describe(index))};
    }
    agreed = std::move(found);
  }
  co_return agreed;
}

Task<Status> check_blank(Loop& loop, Lun& lun) {
  const Result<Survey> survey = co_await survey_lun(loop, lun, lun.info().size_bytes);
  if (!survey.ok()) co_return survey.error();
  if (!survey->contents.empty()) co_return refusal("holds " + survey->contents);
  co_return Status{};
}

Task<Status> write_volume(Loop& loop, Lun& lun, const FormatRequest& request,
                          const Findings& findings) {
  SeizedDisk disk(lun, "formatted");
  const std::uint64_t size_bytes = findings.lun.size_bytes;
  const Bytes zeros(raw(offset_of_block(layout::kFirstBlock)));
  const DiskOffset tail{size_bytes - kWipedTailBytes};
  // Again, on the very sessions that will write: a path may have come up since the checks.
  SeizedDisk::Check check;
  if (!request.force) check = [&] { return check_blank(loop, lun); };
  Status status = co_await disk.seize(findings.reservation, std::move(check));
  if (status.ok()) status = co_await disk.write(DiskOffset{0}, zeros);
  // After the wipe, so that a node of an earlier volume that registers again finds no roster.
  if (status.ok()) status = co_await disk.fence_others();
  // A write of theirs may have landed on the wipe.
  if (status.ok() && request.force) status = co_await disk.write(DiskOffset{0}, zeros);
  if (status.ok()) status = co_await disk.write(tail, ByteView(zeros).first(kWipedTailBytes));

  const WallTime now = loop.wall_time();
  const Roster nobody;
  MirrorState unwritten;
  Label label{.volume = request.volume,
              .cluster = request.cluster,
              .lun_id = findings.lun.id,
              .name = request.volume_name,
              .created = now};
  if (status.ok()) {
    status = co_await write_empty_catalog(disk, request.volume, size_bytes, FileTime::from(now));
  }
  if (status.ok()) status = co_await write_roster(disk, request.volume, unwritten, nobody);
  // Last: a LUN with a label is a whole volume.
  if (status.ok()) status = co_await write_label(disk, std::move(label));
  co_return status;
}

}  // namespace

Task<Status> format_lun(Loop& loop, PathSource& paths, FormatRequest request) {
  const Result<Findings> findings = co_await inspect_paths(loop, paths, request);
  if (!findings.ok()) co_return findings.error();
  if (request.check_array) {
    Status trusted = co_await request.check_array();
    if (!trusted.ok()) co_return trusted;
  }

  Lun lun(loop, paths, findings->lun, reservation_key(request.cluster, request.self));
  co_return co_await run_briefly(lun, write_volume(loop, lun, request, *findings), kFormatLimit);
}

}  // namespace covol
