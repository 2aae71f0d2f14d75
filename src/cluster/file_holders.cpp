#include "cluster/file_holders.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <span>

#include "cluster/find_file.h"

namespace covol {
namespace {

// QEMU locks one byte for each permission that it uses, and one for each that it denies to others.
constexpr std::uint64_t kFirstUsedByte = 100;
constexpr std::uint64_t kFirstDeniedByte = 200;
constexpr std::array<std::string_view, 4> kPermissions = {"read", "write", "write-unchanged",
                                                          "resize"};

std::string permissions_in(Range bytes, std::uint64_t first_byte, std::string_view verb) {
  if (bytes.begin < first_byte || bytes.end > first_byte + kPermissions.size()) return "";
  const auto names =
      std::span(kPermissions).subspan(bytes.begin - first_byte, bytes.end - bytes.begin);
  return fmt::format("{} {}", verb, fmt::join(names, ", "));
}

}  // namespace

Task<Result<FileHolders>> find_holders(Client& client, VolumePath path) {
  const Result<Attributes> file = co_await find_file(client, std::move(path));
  if (!file.ok()) co_return file.error();
  Result<FileHolders> holders = co_await client.holders(file->inode);
  if (!holders.ok()) co_return holders;
  std::ranges::sort(holders->openers, {}, &Opener::node);
  std::ranges::sort(holders->locks, {}, [](const HeldLock& held) {
    return std::tuple(held.node, held.lock.process.id, held.lock.owner, held.lock.bytes.begin);
  });
  co_return holders;
}

std::string meaning_to_qemu(const FileLock& lock) {
  if (lock.owner.family != LockFamily::kRecord || lock.type != LockType::kShared ||
      lock.bytes.empty()) {
    return "";
  }
  return permissions_in(lock.bytes, kFirstUsedByte, "uses") +
         permissions_in(lock.bytes, kFirstDeniedByte, "forbids");
}

}  // namespace covol
