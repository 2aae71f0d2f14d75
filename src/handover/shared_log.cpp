#include "handover/shared_log.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>

namespace covol::handover {
namespace {

// A multiple of every page size. The word is at its start.
constexpr std::size_t kLogHeadBytes = 64 * kKiB;
constexpr std::size_t kKeptLogBytes = 2 * kMiB;

class SharedLog final : public LastingLog {
 public:
  SharedLog(UniqueFd file, ByteSpan memory)
      : file_(std::move(file)),
        memory_(memory),
        word_(*reinterpret_cast<std::uint64_t*>(memory.data())) {}
  ~SharedLog() override { ::munmap(memory_.data(), memory_.size()); }

  [[nodiscard]] ByteView contents() const override {
    const auto [side, length] = position();
    return length <= half(side).size() ? half(side).first(length) : ByteView();
  }

  void append(ByteView bytes) override {
    const auto [side, length] = position();
    put(side, length, bytes);
  }

  void replace(ByteView bytes) override {
    const auto [side, length] = position();
    put(1 - side, 0, bytes);
    const ByteSpan old = half(side);
    if (std::min(length, old.size()) > kKeptLogBytes) {
      // Unlike madvise(), this works on locked memory.
      const ByteSpan unused = old.subspan(kKeptLogBytes);
      ::fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                  unused.data() - memory_.data(), std::ssize(unused));
    }
  }

 private:
  [[nodiscard]] std::pair<std::size_t, std::size_t> position() const {
    const std::uint64_t word = word_.load(std::memory_order_acquire);
    return {word & 1, word >> 1};
  }

  [[nodiscard]] ByteSpan half(std::size_t side) const {
    const std::size_t size = (memory_.size() - kLogHeadBytes) / 2;
    return memory_.subspan(kLogHeadBytes + side * size, size);
  }

  // A length beyond the half says that it has overflowed.
  void put(std::size_t side, std::size_t offset, ByteView bytes) {
    const std::size_t end = offset + bytes.size();
    if (end <= half(side).size()) std::ranges::copy(bytes, half(side).subspan(offset).begin());
    word_.store(end << 1 | side, std::memory_order_release);
  }

  const UniqueFd file_;
  const ByteSpan memory_;
  const std::atomic_ref<std::uint64_t> word_;
};

}  // namespace

Result<UniqueFd> make_log_file(std::size_t capacity_bytes) {
  UniqueFd file(::memfd_create("covol-journal", MFD_CLOEXEC));
  const auto size = static_cast<off_t>(kLogHeadBytes + 2 * capacity_bytes);
  if (::ftruncate(file.get(), size) != 0) return error_from_errno("make", "memory for a journal");
  return file;
}

Result<std::unique_ptr<LastingLog>> open_log(const UniqueFd& file) {
  const off_t end = ::lseek(file.get(), 0, SEEK_END);
  if (std::cmp_less(end, kLogHeadBytes)) return Error{Errc::kCorrupt, "a journal is too short"};
  const auto size = static_cast<std::size_t>(end);
  void* start = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (start == MAP_FAILED) return error_from_errno("map", "a journal");
  ::madvise(start, size, MADV_DONTDUMP);
  ::madvise(start, size, MADV_DONTFORK);
  return {std::make_unique<SharedLog>(UniqueFd(::fcntl(file.get(), F_DUPFD_CLOEXEC, 0)),
                                      ByteSpan(static_cast<std::byte*>(start), size))};
}

}  // namespace covol::handover
