#include "frontend/fuse/doom.h"

#include <fmt/core.h>
#include <unistd.h>

#include <csignal>

#include "support/catch.h"

namespace covol::test {
namespace {

constexpr std::uint64_t bit_of(int signal) { return std::uint64_t{1} << (signal - 1); }

struct Thread {
  std::uint64_t pending = 0;
  std::uint64_t shared = 0;
  std::uint64_t blocked = 0;
  std::uint64_t caught = 0;
  bool exiting = false;
};

bool doomed(const Thread& thread) {
  return fuse::status_shows_doom(fmt::format(
      "Name:\tSigPnd:\t100\nState:\tD (disk sleep)\n{}SigPnd:\t{:016x}\nShdPnd:\t{:016x}\n"
      "SigBlk:\t{:016x}\nSigIgn:\t{:016x}\nSigCgt:\t{:016x}\n",
      thread.exiting ? "" : "VmSize:\t    2500 kB\n", thread.pending, thread.shared, thread.blocked,
      0, thread.caught));
}

TEST_CASE("only SIGKILL dooms a thread that is still running its program") {
  CHECK(doomed({.pending = bit_of(SIGKILL)}));
  CHECK(doomed({.shared = bit_of(SIGKILL) | bit_of(SIGALRM)}));
  CHECK_FALSE(doomed({}));
  CHECK_FALSE(doomed({.pending = bit_of(SIGALRM), .caught = bit_of(SIGALRM)}));
  CHECK_FALSE(doomed({.shared = bit_of(SIGTERM)}));  // A debugger may yet swallow it.
}

TEST_CASE("an exiting thread is doomed only if a signal has ended it") {
  CHECK(doomed({.shared = bit_of(SIGTERM), .exiting = true}));
  CHECK_FALSE(doomed({.exiting = true}));
  CHECK_FALSE(doomed({.shared = bit_of(SIGCHLD), .exiting = true}));
  CHECK_FALSE(doomed({.shared = bit_of(SIGTERM), .blocked = bit_of(SIGTERM), .exiting = true}));
  CHECK_FALSE(doomed({.shared = bit_of(SIGALRM), .caught = bit_of(SIGALRM), .exiting = true}));
}

TEST_CASE("a thread that lives, or cannot be found, is not doomed") {
  CHECK_FALSE(fuse::is_doomed(::getpid()));
  CHECK_FALSE(fuse::is_doomed(-1));
  CHECK_FALSE(fuse::status_shows_doom(""));
}

}  // namespace
}  // namespace covol::test
