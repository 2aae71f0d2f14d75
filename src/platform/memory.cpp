#include "platform/memory.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <mutex>

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "base/types.h"

namespace covol {
namespace {

std::mutex locking_mutex;
bool locked = false;

bool lock_all() {
#ifdef MCL_ONFAULT
  return ::mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT) == 0;
#else
  return false;
#endif
}

}  // namespace

std::uint64_t physical_memory_bytes() {
  const auto pages = ::sysconf(_SC_PHYS_PAGES);
  const auto page_bytes = ::sysconf(_SC_PAGESIZE);
  if (pages <= 0 || page_bytes <= 0) return UINT64_MAX;
  return static_cast<std::uint64_t>(pages) * static_cast<std::uint64_t>(page_bytes);
}

Status lock_memory() {
  const std::scoped_lock lock(locking_mutex);
  // Under a limit, locking might succeed now and make an allocation fail later. With a limit of
  // zero it succeeds only in a process that is exempt.
  rlimit limit{};
  if (::getrlimit(RLIMIT_MEMLOCK, &limit) == 0) {
    limit.rlim_cur = limit.rlim_max == RLIM_INFINITY ? RLIM_INFINITY : 0;
    locked = ::setrlimit(RLIMIT_MEMLOCK, &limit) == 0 && lock_all();
  }
  if (locked) return {};
  return Error{Errc::kNotPermitted,
               "cannot lock memory, which needs CAP_IPC_LOCK or no limit on locked memory"};
}

void reuse_large_buffers() {
#ifdef __GLIBC__
  ::mallopt(M_MMAP_THRESHOLD, 4 * kMiB);
  ::mallopt(M_TRIM_THRESHOLD, 16 * kMiB);
#endif
}

void release_free_memory() {
#ifdef __GLIBC__
  // The kernel takes back no page that is locked.
  const std::scoped_lock lock(locking_mutex);
  if (locked) ::munlockall();
  ::malloc_trim(0);
  if (locked) locked = lock_all();
#endif
}

}  // namespace covol
