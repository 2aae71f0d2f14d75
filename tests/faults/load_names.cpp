// The part of Load that works on scratch files. A change of a name that took effect twice would
// fail, and one that did not at all would be missed by a later lookup.
#include <algorithm>

#include "faults/load.h"

namespace covol::test {
namespace {

constexpr std::size_t kScratchPlaces = 32;

}  // namespace

std::string Load::Scratch::name(Stage stage) const {
  return fmt::format("{}{}", stage == Stage::kFirstName ? "first" : "second", file.number);
}

Task<bool> Load::advance(User& user, Scratch& scratch) {
  Client& client = user.process().client;
  const std::string first = scratch.name(Stage::kFirstName);
  const std::string second = scratch.name(Stage::kSecondName);
  const std::uint64_t life = user.life();
  const auto next = static_cast<Stage>(raw(scratch.attempted) + 1);
  scratch.attempted = next;
  Status status;
  if (next == Stage::kFirstName) {
    const NewInode regular{kTypeRegular | 0644};
    const Result<Attributes> made = co_await client.create(kRootInode, first, regular);
    if (made.ok()) scratch.file.inode = made->inode;
    status = status_of(made);
  } else if (next == Stage::kSecondName) {
    status = co_await client.rename(kRootInode, first, kRootInode, second, RenameMode::kNoReplace);
  } else {
    status = co_await client.unlink(kRootInode, second);
  }
  if (status.is(Errc::kExists) || status.is(Errc::kNotFound)) {
    history_.report(
        fmt::format("step {} of {} was refused: {}", raw(next), first, status.error().message));
  }
  if (!user.succeeded(status, life, "changing a name")) co_return false;
  scratch.reached = next;
  co_return true;
}

Task<> Load::use_scratch(User& user, Scratch*& scratch) {
  if (scratch == nullptr)
    scratch = &scratches_.emplace_back(Scratch{describe_file(kScratchPlaces)});
  const KnownFile file = scratch->file;
  bool goes_on = false;
  if (scratch->reached == Stage::kUnmade || dice_.one_in(2)) {
    goes_on = co_await advance(user, *scratch);
  } else {
    const std::size_t place = dice_.below(file.places);
    goes_on = co_await user.write(file, place, file.places - place);
  }
  if (goes_on && scratch->reached != Stage::kDeleted) co_return;
  scratch = nullptr;
  co_await user.close(file.number);
}

// Looks another user's file up, and keeps it open for a while, during which it may be deleted.
Task<> Load::visit(User& user, Scratch& scratch) {
  const Stage before = scratch.reached;
  const Stage stage = dice_.one_in(2) ? Stage::kFirstName : Stage::kSecondName;
  const std::string name = scratch.name(stage);
  const std::uint64_t life = user.life();
  const Result<Attributes> found = co_await user.process().client.lookup(kRootInode, name);
  const Status status = found.is(Errc::kNotFound) ? Status{} : status_of(found);
  if (!user.succeeded(status, life, "lookup")) co_return;
  if (found.ok() ? stage < before || stage > scratch.attempted
                 : stage == before && stage == scratch.attempted) {
    history_.report(fmt::format("a lookup of {} {}", name, found.ok() ? "succeeded" : "failed"));
  }
  if (!found.ok()) co_return;
  scratch.reached = std::max(scratch.reached, stage);
  scratch.file.inode = found->inode;
  bool readable = co_await user.open_if_there(scratch.file);
  for (std::uint64_t reads = dice_.below(4); readable && reads > 0 && !finishing_; --reads) {
    co_await sleep(user.process().loop, dice_.between({}, longest_rest_));
    readable = co_await user.read(scratch.file, 0, kScratchPlaces);
  }
  co_await user.close(scratch.file.number);
}

Task<> Load::verify_names(User& user) {
  std::map<std::string, InodeId> names;
  for (std::uint64_t cookie = 0;;) {
    const Result<std::vector<DirectoryEntry>> some =
        co_await user.process().client.list(kRootInode, cookie);
    if (!some.ok()) co_return history_.report("listing failed: " + some.error().message);
    if (some->empty()) break;
    for (const DirectoryEntry& entry : *some) names[entry.name] = entry.inode;
    cookie = some->back().cookie;
  }
  for (Scratch& scratch : scratches_) {
    const auto first = names.find(scratch.name(Stage::kFirstName));
    const auto second = names.find(scratch.name(Stage::kSecondName));
    const auto listed = first != names.end() ? first : second;
    Stage stage = scratch.reached == Stage::kUnmade ? Stage::kUnmade : Stage::kDeleted;
    if (listed != names.end()) stage = listed == first ? Stage::kFirstName : Stage::kSecondName;
    if (stage < scratch.reached || stage > scratch.attempted ||
        (first != names.end() && second != names.end())) {
      history_.report(fmt::format("scratch file {} has the wrong names", scratch.file.number));
    }
    scratch.reached = scratch.attempted = stage;
    if (listed == names.end()) continue;
    scratch.file.inode = listed->second;
    const bool read = co_await user.read(scratch.file, 0, kScratchPlaces);
    if (!read) history_.report(fmt::format("scratch file {} cannot be read", scratch.file.number));
  }
}

}  // namespace covol::test
