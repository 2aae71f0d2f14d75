#include "platform/files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>

namespace covol {
namespace {

namespace fs = std::filesystem;

constexpr mode_t kPrivateFileMode = 0600;
constexpr auto kOpenFolder = static_cast<fs::perms>(0755);

Errc code_of(int number) {
  switch (number) {
    case ENOENT:
      return Errc::kNotFound;
    case EEXIST:
      return Errc::kExists;
    case EACCES:
    case EPERM:
      return Errc::kAccessDenied;
    case ENOSPC:
      return Errc::kNoSpace;
    case EWOULDBLOCK:
      return Errc::kConflict;
    default:
      return Errc::kIo;
  }
}

Status sync_parent_of(const fs::path& path) {
  const fs::path parent = path.has_parent_path() ? path.parent_path() : ".";
  const UniqueFd folder(::open(parent.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!folder.valid() || ::fsync(folder.get()) != 0) {
    return error_from_errno("sync", parent.native());
  }
  return {};
}

Status write_and_sync(const UniqueFd& file, const fs::path& path, std::string_view contents) {
  while (!contents.empty()) {
    const ssize_t written = ::write(file.get(), contents.data(), contents.size());
    if (written < 0 && errno != EINTR) return error_from_errno("write", path.native());
    if (written > 0) contents.remove_prefix(written);
  }
  if (::fsync(file.get()) != 0) return error_from_errno("write", path.native());
  return {};
}

Status write_new_file(const fs::path& path, std::string_view contents) {
  const UniqueFd file(
      ::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, kPrivateFileMode));
  if (!file.valid()) return error_from_errno("create", path.native());
  Status written = write_and_sync(file, path, contents);
  if (!written.ok()) ::unlink(path.c_str());
  return written;
}

}  // namespace

UniqueFd::~UniqueFd() {
  if (valid()) ::close(fd_);
}

Error error_from_errno(std::string_view action, std::string_view subject) {
  const int number = errno;
  return {code_of(number), fmt::format("cannot {} {}: {}", action, subject,
                                       std::generic_category().message(number))};
}

Result<std::string> read_whole_file(const fs::path& path, std::size_t max_bytes) {
  const UniqueFd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.valid()) return error_from_errno("read", path.native());
  std::string contents;
  std::array<char, 4096> buffer{};
  while (contents.size() <= max_bytes) {
    const ssize_t count = ::read(file.get(), buffer.data(), buffer.size());
    if (count == 0) return contents;
    if (count < 0 && errno != EINTR) return error_from_errno("read", path.native());
    if (count > 0) contents.append(buffer.data(), count);
  }
  return Error{Errc::kFileTooLarge,
               fmt::format("cannot read {}: it is longer than {} bytes", path.native(), max_bytes)};
}

Status replace_private_file(const fs::path& path, std::string_view contents) {
  const fs::path draft = path.native() + ".new";
  ::unlink(draft.c_str());
  if (Status written = write_new_file(draft, contents); !written.ok()) return written;
  if (::rename(draft.c_str(), path.c_str()) != 0) return error_from_errno("replace", path.native());
  return sync_parent_of(path);
}

Status create_private_file(const fs::path& path, std::string_view contents) {
  if (Status written = write_new_file(path, contents); !written.ok()) return written;
  return sync_parent_of(path);
}

Status make_folder(const fs::path& path, fs::perms permissions) {
  std::error_code ignored;
  if (path.empty() || fs::is_directory(path, ignored)) return {};
  if (!path.has_filename()) return make_folder(path.parent_path(), permissions);
  if (Status made = make_folder(path.parent_path(), kOpenFolder); !made.ok()) return made;
  const auto mode = static_cast<mode_t>(permissions);
  if (::mkdir(path.c_str(), mode) != 0 || ::chmod(path.c_str(), mode) != 0) {
    Error error = error_from_errno("make the folder", path.native());
    // Another process may have made it meanwhile.
    if (!fs::is_directory(path, ignored)) return error;
  }
  return sync_parent_of(path);
}

Result<UniqueFd> lock_file(const fs::path& path) {
  UniqueFd file(::open(path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, kPrivateFileMode));
  if (!file.valid() || ::flock(file.get(), LOCK_EX | LOCK_NB) != 0) {
    return error_from_errno("lock", path.native());
  }
  return file;
}

}  // namespace covol
