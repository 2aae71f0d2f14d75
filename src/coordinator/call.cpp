#include "coordinator/call.h"

#include <algorithm>

#include "catalog/inodes.h"
#include "catalog/records.h"
#include "catalog/twins.h"
#include "catalog/xattrs.h"

namespace covol {

// What a job leaves for the loop.
struct Call::Effects {
  Bytes response;
  std::vector<msg::InodeFact> inodes;
  std::vector<NameChange> names;
  InodeId listed{};

  void collect(Transaction& txn, Bytes its_response) {
    response = std::move(its_response);
    names = txn.names;
    listed = txn.listed;
    txn.shown.insert(txn.changed.begin(), txn.changed.end());
    for (const InodeId inode : txn.shown) {
      const Result<Attributes> found = inodes::get(txn, inode);
      msg::InodeFact& fact = inodes.emplace_back(msg::InodeFact{inode});
      if (!found.ok()) continue;
      fact.attributes = *found;
      // Most files have none, and knowing that saves a request.
      if (txn.shown_with_xattrs.contains(inode)) {
        fact.xattrs = xattrs::list(txn, inode);
      } else if (!xattrs::any(txn, inode)) {
        fact.xattrs.emplace();
      }
    }
  }
};

// A request that was sent again may have finished, and its outcome been dropped, while this copy
// of it waited. Jobs run in order, so it is enough to check here.
Task<Status> Call::run(const Catalog::Job& job) {
  if (!is_current()) co_return Error{Errc::kStopped, "the session has ended"};
  co_return co_await state_.run(job);
}

Errand Call::errand() const {
  return {{incarnation_, id_, oldest_pending_}, state_.term.roster().epoch, [session = session_] {
            return !session->ended();
          }};
}

Task<msg::Reply> Call::ask(Work work) {
  Effects effects;
  const Catalog::Job job = [&](Transaction& txn) -> Status {
    Result<Bytes> response = work(txn);
    if (!response.ok()) return response.error();
    effects.collect(txn, std::move(*response));
    return {};
  };
  const Status outcome = co_await run(job);
  co_return make_reply(outcome, std::move(effects));
}

Task<msg::Reply> Call::change(std::vector<InodeId> expected, Work work) {
  Effects effects;
  std::vector<InodeId> unheld = std::move(expected);
  bool frozen = false;
  const Catalog::Job job = [&](Transaction& txn) -> Status {
    if (std::optional<Bytes> stored = outcomes::find(txn, incarnation_, id_)) {
      replayed_ = true;
      effects.response = std::move(*stored);
      return {};
    }
    Result<Bytes> response = work(txn);
    if (!response.ok()) return response.error();
    if (protects_ && std::ranges::any_of(txn.changed, is_sealed)) {
      return Error{Errc::kReadOnly, "a snapshot is read-only"};
    }
    for (const InodeId inode : txn.changed) {
      frozen = frozen || (protects_ && twins::is_frozen(txn, inode));
      if (!hold_.inodes().contains(inode) && !txn.created.contains(inode)) unheld.push_back(inode);
    }
    if (frozen || !unheld.empty()) return Error{Errc::kConflict, "it must be tried again"};
    outcomes::store(txn, incarnation_, id_, *response, oldest_pending_);
    effects.collect(txn, std::move(*response));
    return {};
  };
  Status outcome;
  do {
    outcome = co_await hold(std::exchange(unheld, {}));
    const std::uint64_t thaws = state_.freezes.thaws();
    if (outcome.ok()) outcome = co_await run(job);
    if (frozen) co_return defer(thaws);
  } while (!unheld.empty());

  for (const msg::InodeFact& fact : effects.inodes) {
    if (fact.attributes && fact.attributes->links == 0) deleted_.push_back(fact.inode);
  }
  co_return make_reply(outcome, std::move(effects));
}

msg::Reply Call::defer(std::uint64_t thaws_seen) {
  deferred_ = thaws_seen;
  return failure({Errc::kConflict, "a copy is in the way"});
}

msg::Reply Call::make_reply(const Status& outcome, Effects effects) {
  if (!outcome.ok()) return failure(outcome.error());
  msg::Reply reply{.response = std::move(effects.response), .inodes = std::move(effects.inodes)};
  if (!is_current()) return reply;

  for (auto& [inode, attributes, xattrs] : reply.inodes) {
    // Another writer changes the size and times without telling anybody, and a deleted file goes
    // away in the background.
    const bool steady =
        attributes && attributes->links > 0 && state_.grants.writers(inode, node()).empty();
    if (steady && state_.watchers.try_watch(node(), inode)) continue;
    attributes.reset();
    xattrs.reset();
  }
  for (NameChange& name : effects.names) {
    const bool cacheable = state_.watchers.try_watch(node(), name.directory);
    reply.names.push_back({name.directory, std::move(name.name),
                           cacheable ? std::optional(name.inode) : std::nullopt});
    if (cacheable && name.directory == effects.listed) reply.listed = effects.listed;
  }
  return reply;
}

void Call::send(msg::Reply reply) {
  reply.id = id_;
  reply.commit = state_.catalog.counters().commit;
  session_->send(std::move(reply));
  if (state_.watchers.needs_trimming(node())) state_.gate.spawn(state_.watchers.trim(node()));
}

}  // namespace covol
