#include "volume/office.h"

#include "base/log.h"
#include "coordinator/coordinator.h"

namespace covol {
namespace {

// Each takeover resets the LUN, so one that keeps failing is tried less and less often.
constexpr Duration kFirstRetryDelay = std::chrono::milliseconds(100);
constexpr Duration kMaxRetryDelay = std::chrono::seconds(30);

Task<Result<std::uint64_t>> highest_commit_seen(Term& term) {
  const Result<std::vector<Slot>> slots =
      co_await read_slots(term.disk(), term.heartbeat().volume(), NodeId{0}, kMaxNodes);
  if (!slots.ok()) co_return slots.error();
  std::uint64_t highest = term.heartbeat().commit_seen();
  for (const Slot& slot : *slots) highest = std::max(highest, slot.commit_seen);
  co_return highest;
}

}  // namespace

Office::Office(Heartbeat& heartbeat, Peers& peers, const VolumeConfig& config)
    : heartbeat_(heartbeat),
      config_(config),
      election_(heartbeat, peers, config.cluster, config.dead_after),
      resigned_(heartbeat.loop()) {}

Task<> Office::run() {
  Loop& loop = heartbeat_.loop();
  Duration delay = kFirstRetryDelay;
  for (;;) {
    const bool won = co_await election_.run_until_won();
    if (!won) co_return;
    log::info("{}: taking over as coordinator", config_.name);
    const TimePoint began = loop.now();
    Term term(heartbeat_, config_.cluster);
    term_ = &term;
    const Status served = co_await serve(term);
    term_ = nullptr;
    if (resigned_.is_set()) co_return;

    const Error why = served.ok() ? term.lease().standing().error() : served.error();
    log::warning("{}: no longer coordinating: {}", config_.name, why.message);
    const bool deposed = why.code == Errc::kFenced;
    problem_ = deposed ? "" : why.message;
    const bool lasted = loop.now() - began > kMaxRetryDelay;
    delay = lasted || deposed ? kFirstRetryDelay : std::min(2 * delay, kMaxRetryDelay);
    co_await resigned_.wait_for(delay);
  }
}

Task<Status> Office::serve(Term& term) {
  Status begun = co_await term.begin();
  if (!begun.ok()) co_return begun;
  const Result<std::uint64_t> commit_seen = co_await highest_commit_seen(term);
  if (!commit_seen.ok()) co_return commit_seen.error();
  const Result<std::unique_ptr<Catalog>> opened =
      co_await Catalog::open(heartbeat_.loop(), term.disk(), config_.id, *commit_seen);
  if (!opened.ok()) co_return opened.error();
  Catalog& catalog = **opened;
  if (catalog.counters().total_blocks > heartbeat_.lun().info().size_bytes / kBlockBytes) {
    co_return Error{Errc::kRefused, "the LUN has shrunk; restore its size on the array"};
  }

  problem_.clear();
  Coordinator coordinator(config_.name, term, catalog, config_.dead_after);
  coordinator_ = &coordinator;
  co_await coordinator.run();
  coordinator_ = nullptr;
  co_return catalog.health().is(Errc::kStopped) ? Status{} : catalog.health();
}

void Office::resign() {
  resigned_.set();
  election_.stop();
  if (term_ != nullptr) term_->lease().end("this node is leaving the volume");
}

void Office::accept(NodeId from, std::unique_ptr<Channel> channel) {
  if (coordinator_ != nullptr) coordinator_->accept(from, std::move(channel));
}

bool Office::coordinating() const { return term_ != nullptr && term_->lease().is_open(); }

const std::string& Office::problem() const {
  return election_.problem().empty() ? problem_ : election_.problem();
}

}  // namespace covol
