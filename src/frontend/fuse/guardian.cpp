#include "frontend/fuse/guardian.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <csignal>
#include <string>
#include <string_view>
#include <system_error>

#include "base/log.h"
#include "base/types.h"

namespace covol::fuse {
namespace {

constexpr int kDeathSignal = SIGUSR1;
constexpr timespec kLookInterval{.tv_sec = 0, .tv_nsec = 500'000'000};
// An invalidation that is not stuck gets these two seconds, as the mount can outlive the daemon.
constexpr timespec kEndingInterval{.tv_sec = 0, .tv_nsec = 10'000'000};
constexpr int kEndingLooks = 200;
// Otherwise the daemon is probably just slow to free its memory.
constexpr int kMostLooks = 2000;
constexpr std::size_t kStatusTextBytes = 16 * kKiB;

struct Parent {
  pid_t pid = getpid();
  std::string status_path = fmt::format("/proc/{}/status", pid);
};

// After a signal such as SIGABRT or SIGSEGV no thread ends until all have stopped, even if no core
// is to be written. A handler could tell of that sooner, but none runs after a stack overflow.
bool is_dumping_core(const Parent& daemon) {
  const int file = open(daemon.status_path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  std::array<char, kStatusTextBytes> text{};
  const ssize_t bytes = read(file, text.data(), text.size());
  close(file);
  if (bytes < 0) return false;
  const std::string_view status(text.data(), static_cast<std::size_t>(bytes));
  return status.find("\nCoreDumping:\t1") != std::string_view::npos;
}

void await_death_of(const Parent& daemon) {
  sigset_t signals;
  sigfillset(&signals);
  pthread_sigmask(SIG_SETMASK, &signals, nullptr);
  // Unlike a pipe or a pidfd, this tells of one thread's end, and so does not wait for the others.
  prctl(PR_SET_PDEATHSIG, kDeathSignal);
  sigemptyset(&signals);
  sigaddset(&signals, kDeathSignal);
  siginfo_t received{};
  while (getppid() == daemon.pid && received.si_pid != daemon.pid && !is_dumping_core(daemon)) {
    sigtimedwait(&signals, &received, &kLookInterval);
  }
}

// The child of a process with threads: only system calls are safe here.
[[noreturn]] void guard(const MountPoint& mount, const Parent& daemon,
                        const SharedCount& invalidating) {
  close_range(0, UINT_MAX, 0);
  prctl(PR_SET_NAME, "covold-guardian");
  await_death_of(daemon);
  for (int look = 0; look < (*invalidating == 0 ? kMostLooks : kEndingLooks); ++look) {
    if (getppid() != daemon.pid) _exit(0);
    nanosleep(&kEndingInterval, nullptr);
  }

  // The descriptor keeps the mount busy, so it stays, and nobody writes to the disk below it.
  const int root = open(mount.path.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC);
  struct statx status{};
  const bool found = root == 0 &&
                     statx(root, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &status) == 0 &&
                     makedev(status.stx_dev_major, status.stx_dev_minor) == mount.device;
  // While some of the daemon is left, the mount cannot be a successor's.
  if (found && getppid() == daemon.pid) umount2("/proc/self/fd/0", MNT_FORCE);
  _exit(0);
}

}  // namespace

SharedCount::SharedCount() {
  void* page =
      mmap(nullptr, sizeof *count_, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  INVARIANT(page != MAP_FAILED);
  count_ = new (page) std::atomic<std::size_t>(0);
}

SharedCount::~SharedCount() { munmap(count_, sizeof *count_); }

Guardian::Guardian(const MountPoint& mount, const SharedCount& invalidating) {
  const Parent daemon;
  child_ = fork();
  if (child_ == 0) guard(mount, daemon, invalidating);
  if (child_ > 0) return;
  log::warning("cannot start a guardian for {} ({}); after a crash it may need `umount -f`",
               mount.path, std::generic_category().message(errno));
}

Guardian::~Guardian() {
  if (child_ < 0) return;
  kill(child_, SIGKILL);
  while (waitpid(child_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

}  // namespace covol::fuse
