#include "daemon/crash_count.h"

#include <array>
#include <atomic>
#include <csignal>

#include "base/log.h"
#include "daemon/succession.h"
#include "platform/clock.h"

namespace covol {
namespace {

constexpr const char* kCrashParcel = "crashes";
constexpr std::size_t kMostCrashes = 3;
constexpr Duration kCrashesCountFor = std::chrono::minutes(5);
constexpr std::array kCrashSignals = {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV};

// Holds the time of each. It is never freed, as a crash can come at any time.
std::atomic<LastingLog*> crash_log;
std::array<struct sigaction, NSIG> former_actions;

void note_crash(int signal, siginfo_t* cause, void* /*context*/) {
  const TimePoint now = boot_clock_now();
  if (LastingLog* log = crash_log.exchange(nullptr)) log->append(std::as_bytes(std::span(&now, 1)));
  ::sigaction(signal, &former_actions[signal], nullptr);
  // A fault comes again by itself.
  if (cause->si_code <= 0) std::raise(signal);
}

}  // namespace

void count_crashes(Estate& estate) {
  std::unique_ptr<LastingLog> log = estate.keep_log(kCrashParcel, {});
  if (!log) return;
  std::vector<TimePoint> times(log->contents().size() / sizeof(TimePoint));
  const ByteSpan room = std::as_writable_bytes(std::span(times));
  std::ranges::copy(log->contents().first(room.size()), room.begin());
  std::erase_if(times, [](TimePoint time) { return boot_clock_now() - time > kCrashesCountFor; });
  if (times.size() >= kMostCrashes) {
    log::error(
        "covold has crashed {} times in five minutes, so this one starts afresh, and open files "
        "and exports give errors",
        times.size());
    for (const std::string& name : estate.names("")) {
      if (name != kCrashParcel && name != kConfigParcel) estate.take(name);
    }
    times.clear();
  }
  log->replace(std::as_bytes(std::span(times)));
  crash_log = log.release();
  struct sigaction action{};
  action.sa_sigaction = &note_crash;
  action.sa_flags = SA_SIGINFO;
  for (const int signal : kCrashSignals) ::sigaction(signal, &action, &former_actions[signal]);
}

}  // namespace covol
