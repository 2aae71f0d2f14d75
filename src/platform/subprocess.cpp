#include "platform/subprocess.h"

#include <fmt/core.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <system_error>

namespace covol {
namespace {

std::vector<std::string> environment_with(const std::map<std::string, std::string>& extra) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    if (!extra.contains(text.substr(0, text.find('=')))) entries.push_back(text);
  }
  for (const auto& [name, value] : extra) entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

std::vector<char*> pointers_to(std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  pointers.reserve(texts.size() + 1);
  for (std::string& text : texts) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

Result<pid_t> start(const ProgramCall& call) {
  std::vector<std::string> arguments = call.arguments;
  std::vector<std::string> environment = environment_with(call.environment);
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  if (call.output_to_errors)
    ::posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  // An ignored SIGPIPE would be inherited, and pipelines rely on that signal.
  sigset_t restored;
  ::sigemptyset(&restored);
  ::sigaddset(&restored, SIGPIPE);
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setsigdefault(&attributes, &restored);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);
  pid_t child = 0;
  const int error = ::posix_spawnp(&child, arguments.front().c_str(), &actions, &attributes,
                                   pointers_to(arguments).data(), pointers_to(environment).data());
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  if (error == 0) return child;
  return Error{Errc::kNotFound, "could not be started: " + std::generic_category().message(error)};
}

}  // namespace

Status run_program(const ProgramCall& call) {
  INVARIANT(!call.arguments.empty());
  // If the caller ignored this signal, the kernel would throw the exit status away.
  std::signal(SIGCHLD, SIG_DFL);
  const Result<pid_t> child = start(call);
  if (!child.ok()) return child.error();
  int status = 0;
  while (::waitpid(*child, &status, 0) < 0) INVARIANT(errno == EINTR);
  if (WIFSIGNALED(status))
    return Error{Errc::kStopped, fmt::format("was ended by signal {}", WTERMSIG(status))};
  if (WEXITSTATUS(status) == 0) return {};
  return Error{Errc::kRefused, fmt::format("exited with status {}", WEXITSTATUS(status))};
}

}  // namespace covol
