#include "tools/survey.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "format/layout.h"
#include "support/catch.h"
#include "support/loop/sim_loop.h"

namespace covol::test {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t kImageBytes = 512 * kMiB;

// A sparse file, for the real tools to work on.
class Image final : public Disk {
 public:
  explicit Image(std::uint64_t size_bytes = kImageBytes) : size_bytes_(size_bytes) {
    close(mkstemp(path_.data()));
    fs::resize_file(path_, size_bytes);
  }
  ~Image() override { unlink(path_.c_str()); }

  // `command` names the file as $IMAGE.
  void run(const std::string& command) {
    CAPTURE(command);
    const std::string script =
        fmt::format("PATH=$PATH:/usr/sbin IMAGE='{}'; ({}) >/dev/null 2>&1", path_, command);
    REQUIRE(std::system(script.c_str()) == 0);
  }

  void put(std::uint64_t offset, std::string_view bytes) {
    std::fstream file(path_, std::ios::in | std::ios::out | std::ios::binary);
    file.seekp(static_cast<std::streamoff>(offset)).write(bytes.data(), std::ssize(bytes));
  }

  Task<Status> read(DiskOffset offset, ByteSpan data) override {
    std::ifstream file(path_, std::ios::binary);
    file.seekg(static_cast<std::streamoff>(raw(offset)));
    file.read(reinterpret_cast<char*>(data.data()), std::ssize(data));
    if (!file) co_return Error{Errc::kIo, "cannot read the image"};
    co_return Status{};
  }
  Task<Status> write(DiskOffset offset, ByteView data) override {
    put(raw(offset), {reinterpret_cast<const char*>(data.data()), data.size()});
    co_return Status{};
  }
  Task<Status> flush() override { co_return Status{}; }

  Survey survey() { return value_of(loop.run(survey_lun(loop, *this, size_bytes_))); }

  SimLoop loop;

 private:
  std::string path_ = fs::temp_directory_path() / "covol-survey-XXXXXX";
  std::uint64_t size_bytes_;
};

TEST_CASE("file systems and partition tables are named") {
  const auto [command, contents] = GENERATE(table<std::string, std::string>({
      {"mkfs.ext4 -q $IMAGE", "an ext4 file system"},
      {"mkfs.xfs -q $IMAGE", "an XFS file system"},
      {"mkntfs -qQF $IMAGE", "an NTFS file system"},
      {"mkswap $IMAGE", "data of type swap"},
      {"echo , | sfdisk --no-tell-kernel --label dos $IMAGE", "an MBR partition table"},
      {"echo , | sfdisk --no-tell-kernel --label gpt $IMAGE", "a GPT partition table"},
  }));
  Image image;
  image.run(command);
  const Survey survey = image.survey();
  CHECK(survey.contents == contents);
  CHECK_FALSE(survey.label.has_value());
}

TEST_CASE("a GPT is found with either size of sector, and from its backup alone") {
  Image image;
  image.run(fmt::format(R"(printf 'g\nw\n' | fdisk --sector-size {} $IMAGE)", GENERATE(512, 4096)));
  CHECK(image.survey().contents == "a GPT partition table");
  image.put(0, std::string(kMiB, '\0'));
  CHECK(image.survey().contents == "a GPT partition table");
}

// The tools that make these two work on block devices only, or not on Linux.
TEST_CASE("LVM and VMFS are named by their signatures") {
  using namespace std::string_view_literals;
  Image lvm;
  lvm.put(512, "LABELONE\1\0\0\0\0\0\0\0\0\0\0\0\x20\0\0\0LVM2 001"sv);
  CHECK(lvm.survey().contents == "an LVM physical volume");
  Image vmfs;
  vmfs.put(kMiB, "\x0d\xd0\x01\xc0");
  CHECK(vmfs.survey().contents == "a VMFS datastore");
}

TEST_CASE("a LUN is blank only if every byte at its ends is zero") {
  const std::uint64_t size_bytes = GENERATE(std::uint64_t{512}, 8 * kMiB + 512, kImageBytes);
  for (const std::uint64_t offset :
       {std::uint64_t{0}, std::min(size_bytes, 8 * kMiB) - 1, size_bytes - 1}) {
    Image image(size_bytes);
    CHECK(image.survey().contents.empty());
    image.put(offset, "x");
    CHECK(image.survey().contents == "unrecognised data");
  }
}

TEST_CASE("a Covol volume is named, also when its label is damaged or too new") {
  Image image;
  Label label{.name = "Volume1"};
  REQUIRE_OK(image.loop.run(write_label(image, label)));
  CHECK(image.survey().contents == "a Covol volume named Volume1");
  CHECK(image.survey().label.value_or(Label{}).name == "Volume1");

  for (const DiskOffset copy : layout::kLabels) image.put(raw(copy) + 60, "damage");
  CHECK(image.survey().contents == "a Covol volume with a damaged label");

  label.format_version = 99;
  REQUIRE_OK(image.loop.run(write_label(image, label)));
  CHECK(contains(image.survey().contents, "format version 99"));
  CHECK_FALSE(image.survey().label.has_value());
}

TEST_CASE("a LUN that cannot be read is not taken for blank") {
  Image image(kMiB);
  const std::uint64_t claimed_bytes = GENERATE(2 * kMiB, kImageBytes);
  CHECK(image.loop.run(survey_lun(image.loop, image, claimed_bytes)).is(Errc::kIo));
}

}  // namespace
}  // namespace covol::test
