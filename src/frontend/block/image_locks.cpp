#include "frontend/block/image_locks.h"

#include <unistd.h>

#include <array>

namespace covol {
namespace {

constexpr std::uint64_t kUsedBase = 100;
constexpr std::uint64_t kForbiddenBase = 200;
constexpr Range kQemuBytes{kUsedBase, raw(Notice::kIncoming)};
constexpr Range kUnusedByte{0, 1};

// The bit numbers of QEMU's permissions.
constexpr std::uint64_t kRead = 0;
constexpr std::uint64_t kWrite = 1;
constexpr std::uint64_t kResize = 3;

constexpr Range byte_at(std::uint64_t offset) { return {offset, offset + 1}; }

// As for a qcow2 image, since an export does not know its format; but it never resizes.
constexpr std::array kForbidden = {kWrite, kResize};

constexpr Range used_by(ImageUse use) {
  return {kRead, (use == ImageUse::kWrite ? kWrite : kRead) + 1};
}

constexpr Range from_base(std::uint64_t base, Range bits) {
  return {base + bits.begin, base + bits.end};
}

// A handle's number is unique on its node. The kernel's owners are 64 bits of ciphertext, so one of
// them on the same file is this one with a chance of 2^-64.
constexpr std::uint64_t kFirstExportOwner = std::uint64_t{1} << 63;

}  // namespace

ImageLocks::ImageLocks(Client& client, HandleId handle, const std::string& export_name)
    : client_(client),
      handle_(handle),
      owner_{LockFamily::kRecord, kFirstExportOwner + raw(handle)},
      process_{static_cast<std::uint32_t>(::getpid()), "export " + export_name} {}

Task<Status> ImageLocks::take(Range bytes) {
  LockRequest request{.lock = {owner_, LockType::kShared, bytes, process_}};
  const Result<LockOutcome> outcome = co_await client_.lock(handle_, std::move(request));
  if (!outcome.ok()) co_return outcome.error();
  if (*outcome == LockOutcome::kBusy) co_return Error{Errc::kConflict, "the file is locked"};
  if (*outcome == LockOutcome::kTooMany) {
    co_return Error{Errc::kRefused, "this node holds too many locks on the volume"};
  }
  co_return Status{};
}

Task<Result<ImageLocks::Rival>> ImageLocks::holder_of(Range bytes) {
  return client_.find_conflict(handle_, {owner_, LockType::kExclusive, bytes, process_});
}

Status ImageLocks::let_go(Range bytes) { return status_of(client_.unlock(handle_, owner_, bytes)); }

Task<Result<ImageLocks::Rival>> ImageLocks::find_rival(ImageUse use) {
  Result<Rival> rival = co_await holder_of(from_base(kForbiddenBase, used_by(use)));
  for (const std::uint64_t bit : kForbidden) {
    if (rival.ok() && !*rival) rival = co_await holder_of(byte_at(kUsedBase + bit));
  }
  co_return rival;
}

Task<Result<ImageLocks::Rival>> ImageLocks::claim(ImageUse use) {
  Result<Rival> rival = co_await find_rival(use);
  if (!rival.ok() || *rival) co_return rival;

  Status taken = co_await take(from_base(kUsedBase, used_by(use)));
  for (const std::uint64_t bit : kForbidden) {
    if (taken.ok()) taken = co_await take(byte_at(kForbiddenBase + bit));
  }
  if (taken.ok()) {
    rival = co_await find_rival(use);
  } else if (taken.is(Errc::kConflict)) {
    rival = co_await holder_of(kQemuBytes);  // Some program has an exclusive lock.
  }
  if (!taken.ok() && rival.ok() && !*rival) rival = taken.error();
  if (!rival.ok() || *rival) release();
  co_return rival;
}

// These fail only when the locks are gone anyway.
void ImageLocks::release() { std::ignore = let_go(kQemuBytes); }
void ImageLocks::retract(Notice notice) { std::ignore = let_go(byte_at(raw(notice))); }

Task<Status> ImageLocks::post(Notice notice) { return take(byte_at(raw(notice))); }

Task<Result<bool>> ImageLocks::is_posted(Notice notice) {
  const Result<Rival> holder = co_await holder_of(byte_at(raw(notice)));
  if (!holder.ok()) co_return holder.error();
  // A program's wider lock is no notice.
  co_return *holder && (*holder)->lock.bytes.begin >= kQemuBytes.end &&
      (*holder)->lock.bytes.end <= raw(Notice::kWriteWaits) + 1U;
}

Status ImageLocks::standing() { return let_go(kUnusedByte); }

}  // namespace covol
