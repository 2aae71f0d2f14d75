#include "tools/signatures.h"

#include <blkid.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <memory>

#include "base/text.h"

namespace covol {
namespace {

// libblkid's names, where people know better ones.
constexpr std::array<std::pair<std::string_view, std::string_view>, 13> kNames = {{
    {"dos", "an MBR partition table"},
    {"gpt", "a GPT partition table"},
    {"PMBR", "the remains of a GPT partition table"},
    {"LVM2_member", "an LVM physical volume"},
    {"VMFS", "a VMFS datastore"},
    {"VMFS_volume_member", "a VMFS datastore"},
    {"ntfs", "an NTFS file system"},
    {"ext2", "an ext2 file system"},
    {"ext3", "an ext3 file system"},
    {"ext4", "an ext4 file system"},
    {"xfs", "an XFS file system"},
    {"linux_raid_member", "a member of a Linux RAID array"},
    {"crypto_LUKS", "a LUKS encrypted volume"},
}};

using Probe = std::unique_ptr<blkid_struct_probe, decltype(&blkid_free_probe)>;

// A file in memory that has the disk's size and ends, and a hole between them.
class SparseCopy {
 public:
  explicit SparseCopy(const DiskEnds& disk) : fd_(memfd_create("covol-survey", MFD_CLOEXEC)) {
    complete_ = ftruncate(fd_, static_cast<off_t>(disk.size_bytes)) == 0 && put(0, disk.head) &&
                put(disk.size_bytes - disk.tail.size(), disk.tail);
  }
  SparseCopy(const SparseCopy&) = delete;
  SparseCopy& operator=(const SparseCopy&) = delete;
  ~SparseCopy() {
    if (fd_ >= 0) close(fd_);
  }

  // Null if the system is out of resources.
  [[nodiscard]] Probe probe() const {
    Probe probe(blkid_new_probe(), &blkid_free_probe);
    if (!complete_ || (probe && blkid_probe_set_device(probe.get(), fd_, 0, 0) != 0)) probe.reset();
    return probe;
  }

 private:
  [[nodiscard]] bool put(std::uint64_t offset, ByteView data) const {
    return pwrite(fd_, data.data(), data.size(), static_cast<off_t>(offset)) == std::ssize(data);
  }

  int fd_;
  bool complete_ = false;
};

std::optional<std::string> first_match(const Probe& probe, const char* tag) {
  const char* value = nullptr;
  if (blkid_do_probe(probe.get()) != 0) return std::nullopt;
  if (blkid_probe_lookup_value(probe.get(), tag, &value, nullptr) != 0) return std::nullopt;
  return value;
}

std::optional<std::string> find_superblock(const SparseCopy& copy) {
  const Probe probe = copy.probe();
  if (!probe) return std::nullopt;
  // Some checksums cover bytes that the copy lacks.
  blkid_probe_set_superblocks_flags(probe.get(), BLKID_SUBLKS_TYPE | BLKID_SUBLKS_BADCSUM);
  return first_match(probe, "TYPE");
}

std::optional<std::string> find_partition_table(const SparseCopy& copy, unsigned sector_bytes) {
  const Probe probe = copy.probe();
  if (!probe) return std::nullopt;
  blkid_probe_set_sectorsize(probe.get(), sector_bytes);
  blkid_probe_enable_superblocks(probe.get(), 0);
  blkid_probe_enable_partitions(probe.get(), 1);
  blkid_probe_set_partitions_flags(probe.get(), BLKID_PARTS_FORCE_GPT);
  return first_match(probe, "PTTYPE");
}

std::string name_of(std::string_view type, std::string_view kind) {
  const auto* known = std::ranges::find(kNames, type, [](const auto& name) { return name.first; });
  if (known != kNames.end()) return std::string(known->second);
  return fmt::format("{} of type {}", kind, printable(type));
}

}  // namespace

std::optional<std::string> name_signature(const DiskEnds& disk) {
  const SparseCopy copy(disk);
  if (const auto type = find_superblock(copy)) return name_of(*type, "data");
  // An image may have been made for either size of sector, whatever the LUN's is.
  std::optional<std::string> table = find_partition_table(copy, 512);
  if (!table || table == "PMBR") {
    if (auto large = find_partition_table(copy, 4096)) table = std::move(large);
  }
  if (table) return name_of(*table, "a partition table");
  return std::nullopt;
}

}  // namespace covol
