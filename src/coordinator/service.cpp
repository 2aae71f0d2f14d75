#include "coordinator/service.h"

#include "catalog/inodes.h"
#include "catalog/records.h"
#include "catalog/tree.h"
#include "catalog/xattrs.h"

namespace covol {
namespace {

// A node that misses a name is likely to make it, and then others. If it has the whole directory,
// it need not ask about those.
constexpr std::size_t kMaxNamesAfterMiss = 64;

std::vector<InodeId> with_guesses(std::vector<InodeId> directories,
                                  const std::vector<InodeId>& guessed) {
  std::copy_n(guessed.begin(), std::min<std::size_t>(guessed.size(), 2),
              std::back_inserter(directories));
  return directories;
}

}  // namespace

Task<> Service::serve(Call& call, const op::Operation& operation) {
  for (;;) {
    Task<msg::Reply> handling =
        std::visit([&](const auto& chosen) { return handle(call, chosen); }, operation);
    msg::Reply reply = co_await handling;
    const std::optional<std::uint64_t> thaws_seen = call.take_deferral();
    if (!thaws_seen) {
      call.send(std::move(reply));
      break;
    }
    co_await state_.freezes.wait_for_thaw(*thaws_seen);
    if (!call.is_current()) break;
  }
  for (const InodeId inode : call.deleted()) state_.announce_deletion(inode);
  if (!call.deleted().empty() || state_.catalog.counters().dropped_blocks > 0) reaper_.wake();
}

Task<msg::Reply> Service::handle(Call& call, const op::Lookup& lookup) {
  return call.ask([&](Transaction& txn) {
    const Result<InodeId> inode = tree::lookup(txn, lookup.directory, lookup.name);
    if (!inode.ok()) return respond(inode);
    txn.names.push_back({lookup.directory, lookup.name, *inode});
    if (*inode == InodeId{}) {
      tree::show_all_names(txn, lookup.directory, kMaxNamesAfterMiss);
    } else {
      txn.shown.insert(*inode);
    }
    return respond(inode);
  });
}

Task<msg::Reply> Service::handle(Call& call, const op::ReadSymlink& read) {
  return call.ask(
      [&](Transaction& txn) { return respond(inodes::symlink_target(txn, read.inode)); });
}

Task<msg::Reply> Service::handle(Call& call, const op::List& list) {
  return call.ask([&](Transaction& txn) {
    return respond(tree::list(txn, list.directory, list.cookie, op::kMaxEntriesPerReply));
  });
}

Task<msg::Reply> Service::handle(Call& call, const op::Create& create) {
  op::Created created;
  const Call::Work work = [&](Transaction& txn) -> Result<Bytes> {
    const Result<Attributes> made = tree::create(txn, create.directory, create.name, create.inode);
    if (!made.ok()) return made.error();
    created.attributes = *made;
    return encode(created);
  };
  std::vector<InodeId> expected = {create.directory};
  msg::Reply reply = co_await change_making_room(call, std::move(expected), work);

  // Nobody else has heard of the file yet, unless this is a repeat.
  if (create.open && !reply.error && !call.was_replayed() && call.is_current()) {
    state_.grants.grant(created.attributes.inode, call.node(), op::Access::kWrite, Range::all());
    created.granted = true;
    reply.response = encode(created);
  }
  co_return reply;
}

Task<msg::Reply> Service::handle(Call& call, const op::Link& link) {
  return change_making_room(call, {link.inode, link.directory}, [&](Transaction& txn) {
    return respond(tree::link(txn, link.inode, link.directory, link.name));
  });
}

Task<msg::Reply> Service::handle(Call& call, const op::Remove& remove) {
  return call.change(with_guesses({remove.directory}, remove.guessed), [&](Transaction& txn) {
    return respond(tree::remove(txn, remove.directory, remove.name, remove.is_directory));
  });
}

Task<msg::Reply> Service::handle(Call& call, const op::Rename& rename) {
  return call.change(
      with_guesses({rename.from_directory, rename.to_directory}, rename.guessed),
      [&](Transaction& txn) {
        return respond(tree::rename(txn, rename.from_directory, rename.from_name,
                                    rename.to_directory, rename.to_name, rename.mode));
      });
}

Task<msg::Reply> Service::handle(Call& call, const op::GetXattrs& get) {
  return call.ask([&](Transaction& txn) -> Result<Bytes> {
    if (const Result<Attributes> file = inodes::get(txn, get.inode); !file.ok())
      return file.error();
    txn.shown.insert(get.inode);
    txn.shown_with_xattrs.insert(get.inode);
    return encode(xattrs::list(txn, get.inode));
  });
}

// The next coordinator answers, when the request is sent again.
Task<msg::Reply> Service::handle(Call& call, const op::HandOver& request) {
  Term& term = state_.term;
  if (request.epoch == term.roster().epoch && request.successor != term.heartbeat().self()) {
    state_.catalog.shorten_log();
    const Catalog::Job nothing = [](Transaction&) { return Status{}; };
    const Status shortened = co_await state_.run(nothing);
    if (shortened.ok()) term.hand_over(request.successor);
    call.hang_up();
  }
  co_return msg::Reply{.response = encode(op::Done{})};
}

Task<msg::Reply> Service::handle(Call& call, const op::ReadRecord& read) {
  return call.ask([&](Transaction& txn) { return encode(records::read(txn, read.key)); });
}

Task<msg::Reply> Service::handle(Call& call, const op::WriteRecord& write) {
  return call.change({}, [&](Transaction& txn) -> Result<Bytes> {
    if (write.key.size() + write.value.size() > op::kMaxRecordBytes) {
      return Error{Errc::kFileTooLarge, "the record is too large"};
    }
    return respond(records::write(txn, write.key, write.expected_version, write.value));
  });
}

}  // namespace covol
