#include "daemon/adapters.h"

#ifdef COVOL_FUSE

#include <fmt/core.h>

#include "base/text.h"
#include "frontend/fuse/fuse_mount.h"
#include "frontend/fuse/mount_point.h"
#include "frontend/fuse/seal.h"
#include "platform/files.h"

namespace covol {
namespace {

constexpr auto kMountRootMode = static_cast<std::filesystem::perms>(0755);

class MountedByFuse final : public Mount {
 public:
  explicit MountedByFuse(std::unique_ptr<FuseMount> mount) : mount_(std::move(mount)) {}

  [[nodiscard]] std::string absence() const override { return mount_->absence(); }
  Task<> detach() override { return mount_->detach(); }
  Task<> stop() override { return mount_->stop(); }
  [[nodiscard]] bool is_at_rest() const override { return mount_->is_at_rest(); }
  void freeze() override { mount_->freeze(); }

 private:
  std::unique_ptr<FuseMount> mount_;
};

class FuseMounter final : public Mounter {
 public:
  FuseMounter(std::filesystem::path root, Estate* estate)
      : root_(std::move(root)), estate_(estate) {}

  [[nodiscard]] std::string path_of(const std::string& volume_name) const override {
    return root_ / volume_name;
  }

  void clear_leftovers(const std::vector<std::string>& volume_names) override {
    fuse::clear_leftovers(root_, volume_names);
  }

  Task<Result<std::unique_ptr<Mount>>> mount(EventLoop& loop, Client& client,
                                             std::string volume_name,
                                             std::string parcel_prefix) override {
    const MountSpec spec{path_of(volume_name), volume_name, estate_, parcel_prefix};
    Result<std::unique_ptr<FuseMount>> mounted = co_await FuseMount::mount(loop, client, spec);
    if (!mounted.ok()) co_return mounted.error();
    std::unique_ptr<Mount> mount = std::make_unique<MountedByFuse>(std::move(*mounted));
    co_return mount;
  }

  Task<std::unique_ptr<Mount>> resume(EventLoop& loop, Client& client, std::string volume_name,
                                      std::string parcel_prefix) override {
    const MountSpec spec{path_of(volume_name), volume_name, estate_, parcel_prefix};
    std::unique_ptr<FuseMount> resumed = co_await FuseMount::resume(loop, client, spec);
    if (!resumed) co_return nullptr;
    co_return std::make_unique<MountedByFuse>(std::move(resumed));
  }

 private:
  std::filesystem::path root_;
  Estate* estate_;
};

}  // namespace

Result<std::unique_ptr<Mounter>> make_mounter(const std::string& mount_root, Estate* estate) {
  const Status made = make_folder(mount_root, kMountRootMode);
  if (!made.ok()) {
    return Error{made.error().code, made.error().message + "; choose another node.mount_root"};
  }
  return {std::make_unique<FuseMounter>(mount_root, estate)};
}

Status seal_mount_root(const std::string& mount_root,
                       const std::vector<std::string>& volume_names) {
  std::error_code error;
  const std::filesystem::path folder = std::filesystem::canonical(mount_root, error);
  if (!error && !fuse::is_sealed(folder)) {
    if (const std::optional<std::string> stranger = fuse::find_stranger(folder, volume_names)) {
      return Error{
          Errc::kRefused,
          fmt::format("not sealing {}, since \"{}\" in it is not a volume, so root can write there "
                      "while a volume is absent; move that away, or choose another node.mount_root",
                      mount_root, printable(*stranger))};
    }
    error = fuse::seal(folder);
  }
  if (!error) return {};
  return Error{Errc::kUnsupported,
               fmt::format("cannot seal {} ({}), so root can write there while a volume is absent; "
                           "that needs CAP_LINUX_IMMUTABLE, and a file system with 'chattr +i'",
                           mount_root, error.message())};
}

Status clear_dead_mounts() { return fuse::clear_all_dead_mounts(); }

}  // namespace covol

#else

namespace covol {

Result<std::unique_ptr<Mounter>> make_mounter(const std::string&, Estate*) {
  return std::unique_ptr<Mounter>();
}

Status seal_mount_root(const std::string&, const std::vector<std::string>&) { return {}; }

Status clear_dead_mounts() { return {}; }

}  // namespace covol

#endif
