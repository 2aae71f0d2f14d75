#include "frontend/fuse/mount_point.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <mntent.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <thread>

#include "base/log.h"
#include "base/text.h"
#include "base/types.h"
#include "frontend/fuse/seal.h"
#include "platform/files.h"

namespace covol::fuse {
namespace {

namespace fs = std::filesystem;

constexpr const char* kType = "fuse.covol";
constexpr Duration kSleeperInterval = std::chrono::milliseconds(2);
constexpr int kLooksAtSleeper = 3;

std::string describe(int error) { return std::generic_category().message(error); }

// The type of the topmost mount at each path.
std::map<std::string, std::string> mount_table() {
  const std::unique_ptr<FILE, int (*)(FILE*)> table(setmntent("/proc/self/mounts", "re"),
                                                    &endmntent);
  std::map<std::string, std::string> types;
  mntent entry{};
  std::array<char, 16 * kKiB> line{};
  while (table && getmntent_r(table.get(), &entry, line.data(), line.size()) != nullptr) {
    types[entry.mnt_dir] = entry.mnt_type;
  }
  return types;
}

std::optional<std::string> type_mounted_at(const std::string& path) {
  const std::map<std::string, std::string> types = mount_table();
  const auto found = types.find(path);
  if (found == types.end()) return std::nullopt;
  return found->second;
}

// Sends no request to the file system.
std::optional<dev_t> device_at(const std::string& path) {
  struct statx status{};
  if (statx(AT_FDCWD, path.c_str(), AT_STATX_DONT_SYNC | AT_SYMLINK_NOFOLLOW, 0, &status) != 0) {
    return std::nullopt;
  }
  return makedev(status.stx_dev_major, status.stx_dev_minor);
}

bool is_dead(const std::string& path) {
  struct statvfs status{};
  return statvfs(path.c_str(), &status) != 0 && (errno == ENOTCONN || errno == ECONNABORTED);
}

// A mount that is held for the next daemon answers only when that has come. A dead one fails
// without any wait, so a thread that falls asleep on the question has its answer too.
bool is_dead_at_once(const std::string& path) {
  const auto asker = std::make_shared<std::atomic<pid_t>>(0);
  std::packaged_task<bool()> question([path, asker] {
    *asker = gettid();
    return is_dead(path);
  });
  std::future<bool> answer = question.get_future();
  std::thread(std::move(question)).detach();
  for (int asleep = 0; asleep < kLooksAtSleeper;) {
    if (answer.wait_for(kSleeperInterval) == std::future_status::ready) return answer.get();
    const Result<std::string> state =
        read_whole_file(fmt::format("/proc/self/task/{}/stat", asker->load()), kKiB);
    if (state.ok() && state->find(") R ") == std::string::npos) ++asleep;
  }
  return false;
}

Error mount_failure(int error) {
  if (error != EPERM && error != EACCES) return {Errc::kIo, describe(error)};
  return {Errc::kNotPermitted, "mounting needs root; run covold as root"};
}

Status clear_dead_mounts(const std::string& path) {
  while (const std::optional<std::string> type = type_mounted_at(path)) {
    if (*type != kType || !is_dead(path)) {
      return Error{Errc::kRefused,
                   fmt::format("a file system of type {} is mounted there; unmount it or stop its "
                               "daemon, or choose another mount_root",
                               printable(*type))};
    }
    if (umount2(path.c_str(), MNT_DETACH | UMOUNT_NOFOLLOW) != 0) return mount_failure(errno);
    log::info("cleared the dead mount at {}", path);
  }
  return {};
}

// Gives the canonical path of a folder on which nothing is mounted.
Result<std::string> prepare_folder(const fs::path& wanted) {
  const auto unusable = [](const std::error_code& error) {
    return Error{Errc::kIo,
                 fmt::format("cannot make the folder ({}); check mount_root", error.message())};
  };
  std::error_code error;
  const fs::path absolute = fs::absolute(wanted, error);
  if (!error) fs::create_directories(absolute.parent_path(), error);
  if (error) return unusable(error);
  const fs::path path = fs::canonical(absolute.parent_path(), error) / absolute.filename();
  if (error) return unusable(error);
  if (const Status cleared = clear_dead_mounts(path); !cleared.ok()) return cleared.error();
  if (fs::is_symlink(path, error)) {
    return Error{Errc::kRefused, "it is a symbolic link; remove it, or choose another mount_root"};
  }
  error = make_mount_folder(path);
  if (error) return unusable(error);
  if (!fs::is_empty(path, error)) {
    log::warning(
        "the mount hides local files in {}, which can be written while the volume is absent; stop "
        "covold and move them away",
        path.string());
  }
  return path.string();
}

Result<int> open_device() {
  const int fd = open("/dev/fuse", O_RDWR | O_NONBLOCK | O_CLOEXEC);
  if (fd >= 0) return fd;
  if (errno == EACCES) return mount_failure(errno);
  return Error{Errc::kUnsupported,
               fmt::format("cannot open /dev/fuse ({}); load the fuse module, or pass the device "
                           "into the container",
                           describe(errno))};
}

Result<MountPoint> mount_on(int fd, const std::string& path, const std::string& volume_name) {
  const Result<std::string> folder = prepare_folder(path);
  if (!folder.ok()) return folder.error();
  const std::string options =
      fmt::format("fd={},rootmode={:o},user_id={},group_id={},allow_other,default_permissions", fd,
                  S_IFDIR, geteuid(), getegid());
  if (mount(volume_name.c_str(), folder->c_str(), kType, MS_NOSUID | MS_NODEV | MS_NOATIME,
            options.c_str()) != 0) {
    return mount_failure(errno);
  }
  return MountPoint{*folder, device_at(*folder).value_or(0), fd};
}

}  // namespace

Result<MountPoint> attach(const std::string& path, const std::string& volume_name) {
  const std::string context = "cannot mount " + printable(path);
  const Result<int> fd = open_device();
  if (!fd.ok()) return fd.error().within(context);
  Result<MountPoint> mounted = mount_on(*fd, path, volume_name);
  if (mounted.ok()) return mounted;
  close(*fd);
  return mounted.error().within(context);
}

void detach(const MountPoint& mount) {
  if (device_at(mount.path) != mount.device) return;
  if (umount2(mount.path.c_str(), MNT_DETACH | UMOUNT_NOFOLLOW) != 0) {
    log::warning("cannot unmount {}: {}", mount.path, describe(errno));
    return;
  }
  remove_mount_folder(mount.path);
}

bool is_gone(const MountPoint& mount) {
  // The table grows with the number of volumes.
  if (device_at(mount.path) == mount.device) return false;
  const std::map<std::string, std::string> types = mount_table();
  if (types.empty()) return false;  // It could not be read.
  const auto found = types.find(mount.path);
  return found == types.end() || found->second != kType;
}

std::optional<std::string> find_stranger(const std::string& root,
                                         const std::vector<std::string>& volume_names) {
  std::error_code error;
  for (fs::directory_iterator entry(fs::canonical(root, error), error);
       !error && entry != fs::directory_iterator(); entry.increment(error)) {
    std::string name = entry->path().filename();
    if (name == "lost+found" || std::ranges::count(volume_names, name) != 0) continue;
    if (type_mounted_at(entry->path()) != kType) return name;
  }
  return std::nullopt;
}

void clear_leftovers(const std::string& root, const std::vector<std::string>& kept) {
  std::error_code error;
  const fs::path folder = fs::canonical(root, error);
  // We seal folders only in a sealed one, so elsewhere a seal is somebody else's.
  const bool seals_are_ours = is_sealed(folder);
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    const fs::path& path = entry->path();
    if (std::ranges::count(kept, path.filename().string()) != 0) continue;
    const std::optional<std::string> type = type_mounted_at(path);
    const bool is_leftover =
        type ? type == kType && is_dead_at_once(path) && clear_dead_mounts(path).ok()
             : seals_are_ours && is_sealed(path);
    if (is_leftover) remove_mount_folder(path);
  }
}

Status clear_all_dead_mounts() {
  Status outcome;
  for (const auto& [path, type] : mount_table()) {
    if (type != kType || !is_dead_at_once(path)) continue;
    if (const Status cleared = clear_dead_mounts(path); cleared.ok()) {
      remove_mount_folder(path);
    } else {
      outcome = cleared.error().within("cannot clear " + printable(path));
    }
  }
  return outcome;
}

void set_readahead(const MountPoint& mount, std::size_t bytes) {
  std::ofstream(
      fmt::format("/sys/class/bdi/{}:{}/read_ahead_kb", major(mount.device), minor(mount.device)))
      << bytes / kKiB;
}

}  // namespace covol::fuse
