#include "handover/parcels.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <mutex>

#include "base/log.h"
#include "handover/packets.h"
#include "handover/shared_log.h"

namespace covol::handover {
namespace {

Result<UniqueFd> wrap(const std::string& mark, ByteView contents, std::vector<int> files) {
  const UniqueFd memory(::memfd_create("covol-parcel", MFD_CLOEXEC));
  std::array<int, 2> ends{};
  if (::write(memory.get(), contents.data(), contents.size()) != std::ssize(contents) ||
      ::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends.data()) != 0) {
    return error_from_errno("make", "a parcel");
  }
  const UniqueFd entrance(ends[0]);
  UniqueFd parcel(ends[1]);
  files.insert(files.begin(), memory.get());
  for (std::span<const int> left = files; !left.empty();) {
    const std::span<const int> some = left.first(std::min(left.size(), kMaxFilesPerPacket));
    const Status sent = send_packet(entrance.get(), mark, some);
    if (!sent.ok()) return sent.error();
    left = left.subspan(some.size());
  }
  return parcel;
}

std::optional<Parcel> unwrap(std::vector<UniqueFd> files) {
  if (files.empty()) return std::nullopt;
  const int memory = files.front().get();
  Bytes contents(static_cast<std::size_t>(std::max<off_t>(::lseek(memory, 0, SEEK_END), 0)));
  if (::pread(memory, contents.data(), contents.size(), 0) != std::ssize(contents)) return {};
  files.erase(files.begin());
  return Parcel{std::move(contents), std::move(files)};
}

class ParcelEstate final : public Estate {
 public:
  ParcelEstate(std::unique_ptr<Custodian> custodian, std::uint32_t version)
      : mark_(fmt::format("covol hand-over {}", version)),
        custodian_(std::move(custodian)),
        parcels_(custodian_->inherited()) {
    std::size_t foreign = 0;
    for (const std::string& name : all_names("")) {
      const std::optional<Packet> first = peek(name);
      if (first && first->text == mark_) continue;
      if (first) ++foreign;
      empty(name);
    }
    if (foreign == 0) return;
    log::error(
        "the last covold has left its state in a format that this one cannot read (it reads {}), "
        "so its open files and exports give errors",
        version);
  }

  void leave(const std::string& name, ByteView contents, std::vector<int> files) override {
    Result<UniqueFd> parcel = wrap(mark_, contents, std::move(files));
    const std::scoped_lock lock(mutex_);
    empty(name);
    const Status held = parcel.ok() ? custodian_->hold(name, parcel->get()) : parcel.error();
    if (held.ok()) {
      parcels_.emplace(name, std::move(*parcel));
    } else {
      log::warning("{} will not outlive this covold: {}", name, held.error().message);
    }
  }

  std::optional<Parcel> look_at(const std::string& name) override {
    const std::scoped_lock lock(mutex_);
    return unwrap(peek(name).value_or(Packet{}).files);
  }

  std::optional<Parcel> take(const std::string& name) override {
    const std::scoped_lock lock(mutex_);
    return unwrap(empty(name));
  }

  std::vector<std::string> names(const std::string& prefix) override {
    const std::scoped_lock lock(mutex_);
    return all_names(prefix);
  }

  std::unique_ptr<LastingLog> keep_log(const std::string& name, ByteView label) override {
    std::optional<Parcel> found = look_at(name);
    const bool is_new = !found || found->files.empty();
    const Result<UniqueFd> file = is_new ? make_log_file() : std::move(found->files.front());
    Result<std::unique_ptr<LastingLog>> opened = file.ok() ? open_log(*file) : file.error();
    if (!opened.ok()) {
      log::warning("{} will not outlive this covold: {}", name, opened.error().message);
      take(name);
      return nullptr;
    }
    if (is_new) leave(name, label, {file->get()});
    return std::move(*opened);
  }

  Status health() override { return custodian_->health(); }

 private:
  [[nodiscard]] std::vector<std::string> all_names(const std::string& prefix) const {
    std::vector<std::string> found;
    for (const auto& [name, parcel] : parcels_) {
      if (name.starts_with(prefix)) found.push_back(name);
    }
    return found;
  }

  [[nodiscard]] std::optional<Packet> peek(const std::string& name) const {
    const auto found = parcels_.find(name);
    if (found == parcels_.end()) return std::nullopt;
    return receive_packet(found->second.get(), MSG_PEEK | MSG_DONTWAIT);
  }

  std::vector<UniqueFd> empty(const std::string& name) {
    std::vector<UniqueFd> files;
    const auto parcel = parcels_.extract(name);
    if (!parcel) return files;
    while (std::optional<Packet> packet = receive_packet(parcel.mapped().get(), MSG_DONTWAIT)) {
      std::ranges::move(packet->files, std::back_inserter(files));
    }
    custodian_->release(name);
    return files;
  }

  const std::string mark_;
  const std::unique_ptr<Custodian> custodian_;
  std::mutex mutex_;
  Descriptors parcels_;
};

}  // namespace

std::unique_ptr<Estate> make_estate(std::unique_ptr<Custodian> custodian, std::uint32_t version) {
  return std::make_unique<ParcelEstate>(std::move(custodian), version);
}

}  // namespace covol::handover
