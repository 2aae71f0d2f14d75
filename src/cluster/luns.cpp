#include "cluster/luns.h"

#include <fmt/format.h>

#include "base/spelling.h"
#include "base/text.h"
#include "lun/probe.h"
#include "tools/survey.h"

namespace covol {
namespace {

constexpr std::size_t kMaxSurveysAtOnce = 16;
constexpr ReservationKey kOnlyProbing{};

Error no_portal_works(const FoundLuns& found) {
  return {Errc::kUnreachable, fmt::format("no portal works: {}", fmt::join(found.problems, " "))};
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
  LunKeys result;
  result.reservation = *reservation;
  for (const ReservationKey key : *keys) ++result.registrations[key];
  co_return result;
}

}  // namespace covol
