#include "support/cluster/lasting_client.h"

#include "client/io_counts.h"

namespace covol::test {
namespace {

OpenMode kept_for(OpenMode mode, CallId call) {
  mode.keeper = HandleKeeper::kMount;
  mode.call = call;
  return mode;
}

Error no_daemon() { return {Errc::kStopped, "the daemon is gone"}; }

}  // namespace

void LastingClient::lose_process() {
  lost_ = true;
  ++losses_;
}

void LastingClient::go_on_with(Client& heir) {
  latest_ = &heir;
  lost_ = false;
  for (const InheritedHandle& it : heir.claim_inherited(HandleKeeper::kMount, "")) {
    if (unanswered_.contains(it.mode.call)) heir.close(it.handle);
  }
  heir.forget_inherited_calls(unanswered_);
  for (const auto& news : std::exchange(untold_, {})) tell(news);
  changed_.notify_all();
}

void LastingClient::give_up() {
  given_up_ = true;
  changed_.notify_all();
}

template <typename Ask>
std::invoke_result_t<Ask, Client&, CallId> LastingClient::relay(Ask ask) {
  const CallId call{++last_call_};
  unanswered_.insert(call);
  for (;;) {
    while (lost_ && !given_up_) co_await changed_.wait();
    if (lost_) co_return no_daemon();
    const std::uint64_t losses = losses_;
    auto result = co_await ask(*latest_, call);
    if (losses != losses_) continue;
    unanswered_.erase(call);
    latest_->finish_call(call);
    co_return result;
  }
}

template <typename Ask>
Task<Status> LastingClient::command(Ask ask) {
  while (lost_ && !given_up_) co_await changed_.wait();
  if (lost_) co_return no_daemon();
  ++commands_;
  Status done = co_await ask(*latest_);
  --commands_;
  co_return done;
}

void LastingClient::tell(const std::function<void(Client&)>& news) {
  if (!lost_) news(*latest_);
  if (lost_) untold_.push_back(news);
}

void LastingClient::close(HandleId handle) {
  tell([handle](Client& it) { it.close(handle); });
}

Result<LockOutcome> LastingClient::unlock(HandleId handle, LockOwner owner, Range bytes) {
  const auto outcome = std::make_shared<Result<LockOutcome>>(LockOutcome::kDone);
  tell([=](Client& it) { *outcome = it.unlock(handle, owner, bytes); });
  return lost_ ? LockOutcome::kDone : *outcome;
}

std::vector<HandleUsage> LastingClient::handle_usage() const { return latest_->handle_usage(); }

Task<Result<Attributes>> LastingClient::lookup(InodeId directory, std::string name) {
  return relay([=](Client& it, CallId) { return it.lookup(directory, name); });
}

Task<Result<Attributes>> LastingClient::attributes(InodeId inode) {
  return relay([=](Client& it, CallId) { return it.attributes(inode); });
}

Task<Result<Attributes>> LastingClient::change_attributes(InodeId inode, AttributeChange change,
                                                          CallId) {
  return relay([=](Client& it, CallId call) { return it.change_attributes(inode, change, call); });
}

Task<Result<Attributes>> LastingClient::create(InodeId directory, std::string name, NewInode inode,
                                               CallId) {
  return relay([=](Client& it, CallId call) { return it.create(directory, name, inode, call); });
}

Task<Result<Attributes>> LastingClient::link(InodeId inode, InodeId directory, std::string name,
                                             CallId) {
  return relay([=](Client& it, CallId call) { return it.link(inode, directory, name, call); });
}

Task<Status> LastingClient::unlink(InodeId directory, std::string name, CallId) {
  return relay([=](Client& it, CallId call) { return it.unlink(directory, name, call); });
}

Task<Status> LastingClient::remove_directory(InodeId directory, std::string name, CallId) {
  return relay([=](Client& it, CallId call) { return it.remove_directory(directory, name, call); });
}

Task<Status> LastingClient::rename(InodeId from_directory, std::string from_name,
                                   InodeId to_directory, std::string to_name, RenameMode mode,
                                   CallId) {
  return relay([=](Client& it, CallId call) {
    return it.rename(from_directory, from_name, to_directory, to_name, mode, call);
  });
}

Task<Result<std::vector<DirectoryEntry>>> LastingClient::list(InodeId directory,
                                                              std::uint64_t cookie) {
  return relay([=](Client& it, CallId) { return it.list(directory, cookie); });
}

Task<Status> LastingClient::change_xattr(InodeId inode, XattrChange change, CallId) {
  return relay([=](Client& it, CallId call) { return it.change_xattr(inode, change, call); });
}

Task<Result<OpenedFile>> LastingClient::open(InodeId inode, OpenMode mode) {
  return relay([=](Client& it, CallId call) { return it.open(inode, kept_for(mode, call)); });
}

Task<Result<CreatedFile>> LastingClient::create_and_open(InodeId directory, std::string name,
                                                         NewInode inode, OpenMode mode) {
  return relay([=](Client& it, CallId call) {
    return it.create_and_open(directory, name, inode, kept_for(mode, call));
  });
}

Task<Result<Attributes>> LastingClient::change_attributes(HandleId handle, AttributeChange change,
                                                          CallId) {
  return relay([=](Client& it, CallId call) { return it.change_attributes(handle, change, call); });
}

Task<Result<std::size_t>> LastingClient::read(HandleId handle, std::uint64_t offset, Scatter data) {
  return relay([=](Client& it, CallId) { return it.read(handle, offset, data); });
}

Task<Status> LastingClient::write(HandleId handle, std::uint64_t offset, Gather data) {
  return relay([=](Client& it, CallId) { return it.write(handle, offset, data); });
}

Task<Status> LastingClient::append(HandleId handle, ByteView data, CallId) {
  return relay([=](Client& it, CallId call) { return it.append(handle, data, call); });
}

Task<Status> LastingClient::change_space(HandleId handle, SpaceChange change) {
  return relay([=](Client& it, CallId) { return it.change_space(handle, change); });
}

Task<Status> LastingClient::sync(HandleId handle, SyncScope scope) {
  return relay([=](Client& it, CallId) { return it.sync(handle, scope); });
}

Task<Status> LastingClient::flush(HandleId handle) {
  return relay([=](Client& it, CallId) { return it.flush(handle); });
}

Task<Result<LockOutcome>> LastingClient::lock(HandleId handle, LockRequest request) {
  return relay([=](Client& it, CallId) { return it.lock(handle, request); });
}

Task<Result<std::optional<HeldLock>>> LastingClient::find_conflict(HandleId handle, FileLock lock) {
  return relay([=](Client& it, CallId) { return it.find_conflict(handle, lock); });
}

Task<Result<std::vector<Snapshot>>> LastingClient::snapshots() {
  return relay([=](Client& it, CallId) { return it.snapshots(); });
}

Task<Result<std::uint64_t>> LastingClient::share_blocks(HandleId from, Range blocks, HandleId to,
                                                        std::uint64_t to_block) {
  return relay([=](Client& it, CallId) { return it.share_blocks(from, blocks, to, to_block); });
}

Task<Status> LastingClient::clone(InodeId source, InodeId directory, std::string name,
                                  CopyToken token) {
  return command([=](Client& it) { return it.clone(source, directory, name, token); });
}

Task<Status> LastingClient::create_snapshot(std::string name, std::vector<std::string> path,
                                            CopyToken token) {
  return command([=](Client& it) { return it.create_snapshot(name, path, token); });
}

Task<Status> LastingClient::restore_snapshot(std::string name, std::vector<std::string> path,
                                             CopyToken token) {
  return command([=](Client& it) { return it.restore_snapshot(name, path, token); });
}

Task<Status> LastingClient::delete_snapshot(std::string name) {
  return command([=](Client& it) { return it.delete_snapshot(name); });
}

}  // namespace covol::test
