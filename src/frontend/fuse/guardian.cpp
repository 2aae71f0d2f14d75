#include "frontend/fuse/guardian.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <unistd.h>

#include <climits>
#include <csignal>
#include <system_error>

#include "base/log.h"

namespace covol::fuse {
namespace {

constexpr int kDeathSignal = SIGUSR1;

void await_death_of(pid_t daemon) {
  sigset_t signals;
  sigfillset(&signals);
  pthread_sigmask(SIG_SETMASK, &signals, nullptr);
  // Unlike a pipe or a pidfd, this tells of one thread's end, and so does not wait for the others.
  prctl(PR_SET_PDEATHSIG, kDeathSignal);
  sigemptyset(&signals);
  sigaddset(&signals, kDeathSignal);
  siginfo_t received{};
  while (getppid() == daemon && received.si_pid != daemon) sigwaitinfo(&signals, &received);
}

// The child of a process with threads: only system calls are safe here.
[[noreturn]] void guard(const MountPoint& mount, pid_t daemon) {
  close_range(0, UINT_MAX, 0);
  prctl(PR_SET_NAME, "covold-guardian");
  await_death_of(daemon);

  // The descriptor keeps the mount busy, so it stays, and nobody writes to the disk below it.
  const int root = open(mount.path.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC);
  struct statx status{};
  const bool found = root == 0 &&
                     statx(root, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &status) == 0 &&
                     makedev(status.stx_dev_major, status.stx_dev_minor) == mount.device;
  // While some of the daemon is left, the mount cannot be a successor's.
  if (found && getppid() == daemon) umount2("/proc/self/fd/0", MNT_FORCE);
  _exit(0);
}

}  // namespace

Guardian::Guardian(const MountPoint& mount) {
  const pid_t daemon = getpid();
  child_ = fork();
  if (child_ == 0) guard(mount, daemon);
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
