#include "platform/service_manager.h"

#ifdef COVOL_SYSTEMD

#include <fmt/core.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

namespace covol {

void notify_service_manager(const std::string& assignments) {
  ::sd_notify(/*unset_environment=*/0, assignments.c_str());
}

Status pass_to_service_manager(const std::string& assignments, int file) {
  const int sent = ::sd_pid_notify_with_fds(0, 0, assignments.c_str(), &file, 1);
  errno = -sent;
  return sent >= 0 ? Status{} : error_from_errno("reach", "systemd");
}

std::map<std::string, UniqueFd> take_passed_descriptors() {
  std::map<std::string, UniqueFd> passed;
  char** names = nullptr;
  const int count = ::sd_listen_fds_with_names(/*unset_environment=*/1, &names);
  for (int index = 0; index < count; ++index) {
    passed.emplace(names[index], UniqueFd(SD_LISTEN_FDS_START + index));
    std::free(names[index]);
  }
  std::free(static_cast<void*>(names));
  return passed;
}

bool has_service_manager() { return ::secure_getenv("NOTIFY_SOCKET") != nullptr; }

// The variable alone proves nothing: a process inherits it even if its output is redirected.
bool standard_error_is_journal() {
  const char* stream = ::secure_getenv("JOURNAL_STREAM");
  struct stat status{};
  return stream != nullptr && ::fstat(STDERR_FILENO, &status) == 0 &&
         fmt::format("{}:{}", status.st_dev, status.st_ino) == stream;
}

}  // namespace covol

#else

namespace covol {

void notify_service_manager(const std::string&) {}

Status pass_to_service_manager(const std::string&, int) {
  return Error{Errc::kUnsupported, "this covold was built without systemd"};
}

std::map<std::string, UniqueFd> take_passed_descriptors() { return {}; }

bool has_service_manager() { return false; }

bool standard_error_is_journal() { return false; }

}  // namespace covol

#endif
