#include "cluster/luns.h"

#include <fmt/format.h>

#include "base/log.h"
#include "base/spelling.h"
#include "base/text.h"
#include "lun/probe.h"
#include "tools/survey.h"

namespace covol {
namespace {

constexpr std::size_t kMaxSurveysAtOnce = 16;
constexpr ReservationKey kOnlyProbing{};

Error no_portal_works(const FoundLuns& found) {
  return {Errc::kUnreachable,
          fmt::format("no portal works: {}", fmt::join(found.problems, "; and "))};
}

LunKeys count_keys(const std::vector<ReservationKey>& keys, std::optional<Reservation> held) {
  LunKeys result;
  result.reservation = held;
  for (const ReservationKey key : keys) ++result.registrations[key];
  return result;
}

Task<Result<Survey>> survey(EventLoop& loop, LunFinder& finder, const LunInfo& lun) {
  const std::unique_ptr<PathSource> paths = finder.paths_to(loop, lun.id, kOnlyProbing);
  const Result<std::unique_ptr<LunProbe>> probe = co_await LunProbe::open(loop, *paths, lun.id);
  if (!probe.ok()) co_return probe.error();
  co_return co_await survey_lun(loop, **probe, lun.size_bytes);
}

Task<> describe(EventLoop& loop, LunFinder& finder, Semaphore& turns, LunListing::Entry& entry,
                std::vector<std::string>& problems) {
  const Semaphore::Permit turn = co_await turns.acquire();
  const Result<Survey> surveyed = co_await survey(loop, finder, entry.lun.info);
  if (surveyed.ok()) {
    entry.contents = surveyed->contents;
  } else {
    entry.contents = "unknown";
    problems.push_back(
        fmt::format("Cannot read LUN {}: {}", entry.lun.info.id, surveyed.error().message));
  }
}

}  // namespace

Task<Result<LunListing>> list_luns(EventLoop& loop, LunFinder& finder) {
  const FoundLuns found = co_await finder.discover(loop);
  if (!found.any_portal_works) co_return no_portal_works(found);
  LunListing listing;
  listing.problems = found.problems;
  for (const FoundLun& lun : found.luns) listing.entries.push_back({lun, {}});

  Semaphore turns(loop, kMaxSurveysAtOnce);
  Gate surveys(loop);
  for (LunListing::Entry& entry : listing.entries) {
    surveys.spawn(describe(loop, finder, turns, entry, listing.problems));
  }
  co_await surveys.drain();
  co_return listing;
}

Task<Result<std::string>> resolve_lun(EventLoop& loop, LunFinder& finder, std::string id) {
  const FoundLuns found = co_await finder.discover(loop);
  if (!found.any_portal_works) co_return no_portal_works(found);
  for (const FoundLun& lun : found.luns) {
    if (to_lower(lun.info.id) == to_lower(id)) co_return lun.info.id;
  }
  co_return Error{Errc::kNotFound,
                  fmt::format("this node sees no LUN with the id '{}'; 'covol lun list' shows "
                              "those that it does",
                              printable(id))};
}

Task<Result<LunKeys>> read_lun_keys(EventLoop& loop, LunFinder& finder, std::string id) {
  const Result<std::string> lun_id = co_await resolve_lun(loop, finder, std::move(id));
  if (!lun_id.ok()) co_return lun_id.error();
  const std::unique_ptr<PathSource> paths = finder.paths_to(loop, *lun_id, kOnlyProbing);
  const Result<std::unique_ptr<LunProbe>> probe = co_await LunProbe::open(loop, *paths, *lun_id);
  if (!probe.ok()) co_return probe.error();

  const Result<std::vector<ReservationKey>> keys = co_await (*probe)->keys();
  if (!keys.ok()) co_return keys.error();
  const Result<std::optional<Reservation>> reservation = co_await (*probe)->reservation();
  if (!reservation.ok()) co_return reservation.error();
  co_return count_keys(*keys, *reservation);
}

MakePaths path_maker(EventLoop& loop, LunFinder& finder, std::string lun_id) {
  return [&loop, &finder, id = std::move(lun_id)](ReservationKey key, const std::string& suffix) {
    return finder.paths_as(loop, id, key, suffix);
  };
}

Task<Result<Validation>> validate_spare_lun(EventLoop& loop, LunFinder& finder, std::string id,
                                            std::optional<Registry> registry) {
  const Result<std::string> lun_id = co_await resolve_lun(loop, finder, std::move(id));
  if (!lun_id.ok()) co_return lun_id.error();
  if (const VolumeEntry* volume = registry ? registry->volume_on(*lun_id) : nullptr) {
    co_return Error{Errc::kRefused,
                    fmt::format("the LUN is this cluster's volume {}; validate a blank LUN of the "
                                "same array, which nothing uses",
                                volume->name)};
  }
  if (const DiskEntry* disk = registry ? registry->disk_on(*lun_id) : nullptr) {
    co_return Error{Errc::kRefused,
                    fmt::format("the LUN is this cluster's disk {}; validate a blank LUN of the "
                                "same array, which nothing uses",
                                disk->name)};
  }
  co_return co_await validate_lun(loop, path_maker(loop, finder, *lun_id), *lun_id);
}

Task<Result<LunKeys>> clear_lun(EventLoop& loop, LunFinder& finder, ClearRequest request,
                                std::optional<Registry> registry) {
  const Result<std::string> lun_id = co_await resolve_lun(loop, finder, request.lun_id);
  if (!lun_id.ok()) co_return lun_id.error();
  request.lun_id = *lun_id;
  // A cluster disk has no heartbeat that would show it to be in use.
  const DiskEntry* disk = registry ? registry->disk_on(*lun_id) : nullptr;
  if (disk != nullptr && disk->owner) {
    co_return Error{Errc::kRefused,
                    fmt::format("the LUN is in use as this cluster's disk {0}; 'covol disk offline "
                                "{0}' releases it, and --force is no substitute",
                                disk->name)};
  }
  const Result<Clearance> cleared =
      co_await clear_reservation(loop, path_maker(loop, finder, *lun_id), request);
  if (!cleared.ok()) co_return cleared.error();
  if (!request.dry_run && !cleared->keys.empty()) {
    log::info("LUN {}: removed every key and the reservation", *lun_id);
  }
  co_return count_keys(cleared->keys, cleared->reservation);
}

}  // namespace covol
