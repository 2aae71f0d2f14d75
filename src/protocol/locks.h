// Advisory locks on regular files, which hold across the cluster.
#pragma once

#include <string>
#include <tuple>
#include <vector>

#include "base/range_set.h"
#include "base/types.h"

namespace covol {

// Of one node: the separate ranges that one owner holds in a file, and that all hold in a volume.
inline constexpr std::size_t kMaxLockRangesPerOwner = 1024;
inline constexpr std::size_t kMaxLockRangesPerNode = 32768;

// Locks of different families ignore each other.
enum class LockFamily : std::uint8_t {
  kRecord,     // fcntl(), classic and OFD.
  kWholeFile,  // flock().
};

enum class LockType : std::uint8_t { kShared, kExclusive };

struct LockOwner {
  LockFamily family = LockFamily::kRecord;
  std::uint64_t id = 0;  // Unique on its node.

  auto operator<=>(const LockOwner&) const = default;
  static auto fields(auto& self) { return std::tie(self.family, self.id); }
};

// Who took a lock, for people.
struct Process {
  std::uint32_t id = 0;
  std::string name;

  static auto fields(auto& self) { return std::tie(self.id, self.name); }
};

struct FileLock {
  LockOwner owner;
  LockType type = LockType::kShared;
  Range bytes = Range::all();
  Process process;

  static auto fields(auto& self) {
    return std::tie(self.owner, self.type, self.bytes, self.process);
  }
};

struct HeldLock {
  NodeId node{};
  FileLock lock;

  static auto fields(auto& self) { return std::tie(self.node, self.lock); }
};

// All that one owner holds in one file.
struct OwnedLocks {
  LockOwner owner;
  Process process;
  std::vector<Range> locked;  // Includes the exclusive ranges.
  std::vector<Range> exclusive;

  static auto fields(auto& self) {
    return std::tie(self.owner, self.process, self.locked, self.exclusive);
  }
};

// The same, in a form that can be searched and changed.
struct LockSet {
  Process process;
  RangeSet locked;
  RangeSet exclusive;

  static LockSet from(const OwnedLocks& owned);
  [[nodiscard]] OwnedLocks of(LockOwner owner) const;
  // In order. Ranges that touch differ in type.
  [[nodiscard]] std::vector<FileLock> list(LockOwner owner) const;
};

// A node that has a file open, or has had lately.
struct Opener {
  NodeId node{};
  bool may_write = false;  // It has a grant to write some of it.
  bool shares = false;     // It overwrites some of it together with other nodes.

  static auto fields(auto& self) { return std::tie(self.node, self.may_write, self.shares); }
};

struct FileHolders {
  static constexpr std::size_t kMaxLocks = 4096;

  std::vector<Opener> openers;
  std::vector<HeldLock> locks;  // The first kMaxLocks.

  static auto fields(auto& self) { return std::tie(self.openers, self.locks); }
};

}  // namespace covol
