#include "frontend/fuse/doom.h"

#include <fmt/core.h>

#include <charconv>
#include <csignal>

#include "base/types.h"
#include "platform/files.h"

namespace covol::fuse {
namespace {

constexpr std::size_t kMaxStatusBytes = kMiB;  // It lists every group of the process.

constexpr std::uint64_t bit_of(int signal) { return std::uint64_t{1} << (signal - 1); }

// By default these do not end a process.
constexpr std::uint64_t kHarmless = bit_of(SIGCHLD) | bit_of(SIGCONT) | bit_of(SIGURG) |
                                    bit_of(SIGWINCH) | bit_of(SIGSTOP) | bit_of(SIGTSTP) |
                                    bit_of(SIGTTIN) | bit_of(SIGTTOU);

std::uint64_t signals_in(std::string_view status, std::string_view field) {
  const std::string label = fmt::format("\n{}:\t", field);
  const std::size_t at = status.find(label);
  if (at == std::string_view::npos) return 0;
  status.remove_prefix(at + label.size());
  std::uint64_t mask = 0;
  std::from_chars(status.data(), status.data() + status.size(), mask, 16);
  return mask;
}

}  // namespace

bool status_shows_doom(std::string_view status) {
  // The kernel turns a signal that will end the process into a SIGKILL for each of its threads.
  const std::uint64_t pending = signals_in(status, "SigPnd") | signals_in(status, "ShdPnd");
  if ((pending & bit_of(SIGKILL)) != 0) return true;
  // A thread that closes its files on the way out has taken that SIGKILL, and has given up its
  // memory. The signal that was sent is still pending.
  const bool exiting = status.find("\nVmSize:") == std::string_view::npos;
  const std::uint64_t survivable = kHarmless | signals_in(status, "SigBlk") |
                                   signals_in(status, "SigIgn") | signals_in(status, "SigCgt");
  return exiting && (pending & ~survivable) != 0;
}

bool is_doomed(pid_t thread) {
  const Result<std::string> status =
      read_whole_file(fmt::format("/proc/{}/status", thread), kMaxStatusBytes);
  return status.ok() && status_shows_doom(*status);
}

}  // namespace covol::fuse
