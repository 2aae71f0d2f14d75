#include "faults/user.h"

namespace covol::test {
namespace {

constexpr std::size_t kSector = History::kSectorBytes;
constexpr std::size_t kLongestLogBytes = 64 * kKiB;

}  // namespace

bool User::succeeded(const Status& status, std::uint64_t life, std::string_view call) {
  witness_.trace("node {}: {}: {}", process_.node, call,
                 status.ok() ? "ok" : status.error().message);
  if (!status.ok() && !process_.ended)
    witness_.check_error(process_.node, life, call, status.error());
  // The simulator lets a killed process run to its end, but nobody hears it.
  return status.ok() && !process_.killed;
}

Task<Status> User::open(KnownFile file, bool writable) {
  const std::uint64_t began_in = life();
  const OpenMode mode{.writable = writable};
  const Result<OpenedFile> opened = co_await process_.client.open(file.inode, mode);
  if (!opened.ok()) co_return opened.error();
  History::Writer* writer = writable ? &history_.add_writer() : nullptr;
  if (writable) process_.writers.push_back(writer);
  handles_[file.number] = {opened->handle, began_in, writer};
  co_return Status{};
}

Task<bool> User::open_if_there(KnownFile file) {
  const std::uint64_t began_in = life();
  const Status opened = co_await open(file, false);
  co_return !opened.is(Errc::kStale) && succeeded(opened, began_in, "open");
}

Task<User::Handle*> User::handle_for(KnownFile file, bool writable) {
  if (const auto found = handles_.find(file.number); found != handles_.end()) {
    if (!writable || found->second.writer != nullptr) co_return &found->second;
    co_await close(file.number);
  }
  const std::uint64_t began_in = life();
  const Status opened = co_await open(file, writable);
  co_return succeeded(opened, began_in, "open") ? &handles_.at(file.number) : nullptr;
}

bool User::keep_if(const Status& status, std::size_t file, std::string_view call) {
  const Handle handle = handles_.at(file);
  if (succeeded(status, handle.life, call)) return true;
  process_.client.close(handle.id);
  handles_.erase(file);
  return false;
}

void User::end(History::Change& change, bool acknowledged, bool through_coordinator) {
  witness_.trace("node {}: change {} ends", process_.node, change.number);
  if (!acknowledged && process_.ended && through_coordinator) {
    process_.stray.push_back(&change);
  } else {
    history_.end(change, acknowledged);
  }
}

Task<bool> User::write(KnownFile file, std::size_t place, std::size_t sectors) {
  const Handle* handle = co_await handle_for(file, true);
  if (handle == nullptr) co_return false;
  Bytes data(sectors * kSector);
  History::Change& change = history_.begin_write(*handle->writer, file.number, place, data);
  witness_.trace("node {}: change {} writes file {}, {}+{}", process_.node, change.number,
                 file.number, place, sectors);
  const bool redirected = process_.redirected;
  const Status status =
      co_await process_.client.write(handle->id, file.first_byte + place * kSector, data);
  const bool written = keep_if(status, file.number, "write");
  end(change, written, redirected);
  co_return written;
}

Task<bool> User::append(KnownFile file) {
  const Handle* handle = co_await handle_for(file, true);
  if (handle == nullptr) co_return false;
  Bytes data(kSector);
  History::Change& change = history_.begin_append(*handle->writer, file.number, data);
  witness_.trace("node {}: change {} appends", process_.node, change.number);
  const bool redirected = process_.redirected;
  const Status status = co_await process_.client.append(handle->id, data);
  const bool appended = keep_if(status, file.number, "append");
  end(change, appended, redirected);
  co_return appended;
}

Task<bool> User::truncate(KnownFile file, std::size_t place) {
  const std::uint64_t began_in = life();
  History::Change& change = history_.begin_truncation(file.number, place);
  witness_.trace("node {}: change {} cuts file {} at {}", process_.node, change.number, file.number,
                 place);
  const AttributeChange cut{.size_bytes = file.first_byte + place * kSector};
  const Result<Attributes> changed = co_await process_.client.change_attributes(file.inode, cut);
  const bool truncated = succeeded(status_of(changed), began_in, "truncate");
  end(change, truncated, true);
  co_return truncated;
}

Task<bool> User::change_space(KnownFile file, SpaceChange::Kind kind, std::size_t place,
                              std::size_t sectors) {
  const Handle* handle = co_await handle_for(file, true);
  if (handle == nullptr) co_return false;
  const bool zeroes = kind != SpaceChange::Kind::kReserve;
  History::Change& change = history_.begin_zeroing(file.number, place, zeroes ? sectors : 0);
  witness_.trace("node {}: change {} does space change {} in file {}, {}+{}", process_.node,
                 change.number, raw(kind), file.number, place, sectors);
  const bool redirected = process_.redirected;
  const SpaceChange wanted{kind, file.first_byte + place * kSector, sectors * kSector,
                           kind == SpaceChange::Kind::kPunch};
  const Status status = co_await process_.client.change_space(handle->id, wanted);
  bool done = keep_if(status, file.number, "fallocate");
  if (done) done = co_await sync(file);
  end(change, done, redirected);
  co_return done;
}

// Shortens `data` to what was read, and returns when that began.
Task<std::optional<Moment>> User::fetch(KnownFile file, std::uint64_t offset, Bytes& data) {
  const Handle* handle = co_await handle_for(file, false);
  if (handle == nullptr) co_return std::nullopt;
  const Moment began = history_.tick();
  witness_.trace("node {}: reads file {} at byte {}", process_.node, file.number, offset);
  const Result<std::size_t> count = co_await process_.client.read(handle->id, offset, data);
  if (!keep_if(status_of(count), file.number, "read")) co_return std::nullopt;
  if (handle->writer != nullptr) history_.check_success(*handle->writer, began);
  data.resize(*count);
  co_return began;
}

Task<bool> User::read(KnownFile file, std::size_t place, std::size_t sectors) {
  Bytes data(sectors * kSector, std::byte{0x3f});
  const std::optional<Moment> began = co_await fetch(file, file.first_byte + place * kSector, data);
  data.resize(sectors * kSector);  // What lies past the end counts as zeros.
  if (began) history_.check_read(file.number, place, data, *began);
  co_return began.has_value();
}

Task<bool> User::read_log(KnownFile file) {
  Bytes data(kLongestLogBytes);
  const std::optional<Moment> began = co_await fetch(file, 0, data);
  INVARIANT(!began || data.size() < kLongestLogBytes);
  if (began) history_.check_log(file.number, data, *began);
  co_return began.has_value();
}

Task<bool> User::sync(KnownFile file) {
  const Handle* handle = co_await handle_for(file, true);
  if (handle == nullptr) co_return false;
  const Status status = co_await process_.client.sync(handle->id, SyncScope::kData);
  if (!keep_if(status, file.number, "sync")) co_return false;
  history_.synced(*handle->writer);
  co_return true;
}

Task<> User::close(std::size_t file) {
  if (!handles_.contains(file)) co_return;
  const Handle handle = handles_.at(file);
  Status status = co_await process_.client.flush(handle.id);
  if (status.ok() && handle.writer != nullptr) {
    status = co_await process_.client.sync(handle.id, SyncScope::kData);
  }
  if (!keep_if(status, file, "close")) co_return;
  if (handle.writer != nullptr) history_.synced(*handle.writer);
  process_.client.close(handle.id);
  handles_.erase(file);
}

Task<> User::close_all() {
  while (!handles_.empty()) co_await close(handles_.begin()->first);
}

}  // namespace covol::test
