// Extended attributes. The kernel has checked the caller's rights, and enforces the ACLs among
// them.
#include <algorithm>

#include "frontend/fuse/operations.h"
#include "frontend/fuse/translate.h"

namespace covol::fuse {
namespace {

constexpr std::size_t kUsualGroups = 64;

void reply_sized(fuse_req_t request, ByteView value, std::size_t room) {
  if (room == 0) {
    fuse_reply_xattr(request, value.size());
  } else if (value.size() > room) {
    fuse_reply_err(request, ERANGE);
  } else {
    fuse_reply_buf(request, reinterpret_cast<const char*>(value.data()), value.size());
  }
}

// Blocks, like is_doomed().
bool has_group(fuse_req_t request, gid_t group) {
  std::vector<gid_t> groups(kUsualGroups);
  for (;;) {
    const int count = fuse_req_getgroups(request, static_cast<int>(groups.size()), groups.data());
    const bool complete = count <= std::ssize(groups);
    groups.resize(std::max(count, 0));
    if (complete) return std::ranges::count(groups, group) > 0;
  }
}

// An inode that is not a regular file may be deleted and still open; then it has none.
Result<std::vector<Xattr>> or_none_if_deleted(Result<std::vector<Xattr>> found) {
  return found.is(Errc::kStale) ? std::vector<Xattr>{} : std::move(found);
}

}  // namespace

Task<> Operations::get_xattr(fuse_req_t request, InodeId inode, std::string name,
                             std::size_t room) {
  const Interrupts::Wait wait(interrupts_, request);
  Result<std::vector<Xattr>> all = co_await client_.xattrs(inode);
  if (wait.interrupted()) co_return;
  all = or_none_if_deleted(std::move(all));
  if (!all.ok()) co_return reply_error(request, all.error());
  const auto found = std::ranges::find(*all, name, &Xattr::name);
  if (found != all->end()) co_return reply_sized(request, found->value, room);
  fuse_reply_err(request, is_known_xattr(name) ? ENODATA : EOPNOTSUPP);
}

Task<> Operations::list_xattrs(fuse_req_t request, InodeId inode, std::size_t room) {
  const bool privileged = fuse_req_ctx(request)->uid == 0;
  const Interrupts::Wait wait(interrupts_, request);
  Result<std::vector<Xattr>> all = co_await client_.xattrs(inode);
  if (wait.interrupted()) co_return;
  all = or_none_if_deleted(std::move(all));
  if (!all.ok()) co_return reply_error(request, all.error());
  std::string names;
  for (const Xattr& xattr : *all) {
    if (privileged || !xattr.name.starts_with("trusted.")) names += xattr.name + '\0';
  }
  reply_sized(request, std::as_bytes(std::span(names)), room);
}

Task<> Operations::change_xattr(fuse_req_t request, InodeId inode, XattrChange change,
                                CallId call) {
  if (!is_known_xattr(change.name)) {
    co_return reply_error(request, {Errc::kUnsupported, "there is no such kind of attribute"});
  }
  // Removing an ACL that is not there is no error.
  if (!change.value && !is_acl(change.name))
    change.precondition = XattrChange::Precondition::kPresent;
  if (change.value && is_acl(change.name)) {
    const bool keeps = co_await may_keep_set_group_id(request, inode);
    change.clears_set_group_id = !keeps;
  }
  const Status status = co_await client_.change_xattr(inode, std::move(change), call);
  if (!status.is(Errc::kNotFound)) co_return reply_status(request, status);
  fuse_reply_err(request, ENODATA);
}

// The kernel would say so itself, in a form of the request that libfuse 3.14 cannot read.
Task<bool> Operations::may_keep_set_group_id(fuse_req_t request, InodeId inode) {
  const fuse_ctx& caller = *fuse_req_ctx(request);
  if (caller.uid == 0) co_return true;
  const Result<Attributes> file = co_await client_.attributes(inode);
  if (!file.ok()) co_return false;
  bool member = file->gid == caller.gid;
  if (member || (file->mode & kSetGroupId) == 0) co_return member;
  const std::unique_ptr<Worker> worker = loop_.make_worker();
  std::function<void()> job = [&] { member = has_group(request, file->gid); };
  co_await worker->run(std::move(job));
  co_return member;
}

}  // namespace covol::fuse
