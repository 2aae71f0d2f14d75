// Usage: vhost_load SOCKET read|write|randread|randwrite BLOCK_BYTES DEPTH SIZE_BYTES SECONDS
//
// A front end for any vhost-user-blk server, which keeps that many requests in one queue, and
// flushes at the end. It sleeps until it is interrupted, as a guest does. It prints JSON.
#include <fcntl.h>
#include <fmt/core.h>
#include <linux/virtio_blk.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>
#include <random>
#include <string>
#include <vector>

#include "base/types.h"
#include "frontend/vhost/wire.h"
#include "insist.h"

namespace covol::vhost {
namespace {

using Stopwatch = std::chrono::steady_clock;
using Microseconds = std::chrono::duration<double, std::micro>;

constexpr std::uint16_t kRingSize = 256;
constexpr std::uint16_t kMaxDepth = 32;
constexpr std::uint32_t kSegmentBytes = 256 * kKiB;
constexpr std::uint16_t kDescriptorsPerSlot = kRingSize / kMaxDepth;
constexpr int kPatienceMs = 30'000;

// The start of the guest's memory. Each slot's data follows.
struct alignas(4096) Rings {
  std::array<Descriptor, kRingSize> descriptors;
  std::uint16_t available_flags, available_index;
  std::array<std::uint16_t, kRingSize> heads;
  std::uint16_t interrupt_at;
  alignas(4096) std::uint16_t used_flags;
  std::uint16_t used_index;
  std::array<UsedEntry, kRingSize> used;
  std::uint16_t kick_at;
  alignas(4096) std::array<virtio_blk_outhdr, kMaxDepth> headers;
  std::array<std::uint8_t, kMaxDepth> statuses;
};

class Driver {
 public:
  Driver(const std::string& path, std::uint32_t block_bytes, std::uint16_t depth)
      : block_bytes_(block_bytes) {
    const std::size_t size = sizeof(Rings) + std::size_t{depth} * block_bytes;
    const int file = ::memfd_create("guest", MFD_ALLOW_SEALING);
    insist(::ftruncate(file, static_cast<off_t>(size)) == 0 &&
               ::fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK) == 0,
           "cannot make shared memory");
    void* memory = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    insist(memory != MAP_FAILED, "cannot map shared memory");
    std::generate_n(
        static_cast<std::uint32_t*>(memory), size / 4,
        [random = std::minstd_rand()]() mutable { return static_cast<std::uint32_t>(random()); });
    rings_ = new (memory) Rings{};

    sockaddr_un name{.sun_family = AF_UNIX};
    path.copy(name.sun_path, sizeof name.sun_path - 1);
    insist(::connect(socket_, reinterpret_cast<sockaddr*>(&name), sizeof name) == 0,
           "cannot connect");
    const std::uint64_t features = kVirtio1 | kEventIndex | bit(VIRTIO_BLK_F_FLUSH);
    insist((ask(Request::kGetFeatures, nullptr) & features) == features, "a feature is missing");
    tell(Request::kSetOwner, nullptr);
    tell(Request::kSetFeatures, features);
    // The front end's addresses are the guest's.
    tell(Request::kSetMemoryTable, MemoryTable{.count = 1, .regions = {{{0, size, 0, 0}}}}, file);
    tell(Request::kSetRingSize, RingState{0, kRingSize});
    tell(Request::kSetRingBase, RingState{});
    tell(Request::kSetRingAddresses, RingAddresses{.descriptors = offsetof(Rings, descriptors),
                                                   .used = offsetof(Rings, used_flags),
                                                   .available = offsetof(Rings, available_flags)});
    tell(Request::kSetRingCall, std::uint64_t{0}, call_);
    tell(Request::kSetRingKick, std::uint64_t{0}, kick_);
    ask(Request::kGetFeatures, nullptr);
  }
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  ~Driver() { ask(Request::kGetRingBase, RingState{}); }

  void submit(std::uint16_t slot, std::uint32_t type, std::uint64_t offset) {
    rings_->headers[slot] = {type, 0, offset / 512};
    rings_->statuses[slot] = VIRTIO_BLK_S_IOERR;
    const auto head = static_cast<std::uint16_t>(slot * kDescriptorsPerSlot);
    std::uint16_t next = head;
    const auto add = [&](std::uint64_t address, std::uint32_t length_bytes, int flags) {
      Descriptor& descriptor = rings_->descriptors[next++];
      descriptor = {address, length_bytes, static_cast<std::uint16_t>(flags), next};
    };
    add(offsetof(Rings, headers) + slot * sizeof(virtio_blk_outhdr), sizeof(virtio_blk_outhdr),
        Descriptor::kContinues);
    for (std::uint32_t at = 0; type != VIRTIO_BLK_T_FLUSH && at < block_bytes_;
         at += kSegmentBytes) {
      add(sizeof(Rings) + slot * block_bytes_ + at, std::min(kSegmentBytes, block_bytes_ - at),
          Descriptor::kContinues | (type == VIRTIO_BLK_T_IN ? Descriptor::kWritable : 0));
    }
    add(offsetof(Rings, statuses) + slot, 1, Descriptor::kWritable);
    rings_->heads[offered_++ % kRingSize] = head;
  }

  // Lets the server see what was submitted, and gives the slots of some requests that have ended.
  std::vector<std::uint16_t> exchange() {
    const std::uint16_t before = std::atomic_ref(rings_->available_index).exchange(offered_);
    if (passes(std::atomic_ref(rings_->kick_at).load(), before, offered_))
      ::eventfd_write(kick_, 1);
    std::atomic_ref(rings_->interrupt_at).store(seen_);
    while (std::atomic_ref(rings_->used_index).load() == seen_) {
      pollfd interrupt{.fd = call_, .events = POLLIN};
      insist(::poll(&interrupt, 1, kPatienceMs) == 1, "the server does not answer");
      eventfd_t count = 0;
      ::eventfd_read(call_, &count);
    }
    std::vector<std::uint16_t> slots;
    for (; seen_ != std::atomic_ref(rings_->used_index).load(); ++seen_) {
      slots.push_back(
          static_cast<std::uint16_t>(rings_->used[seen_ % kRingSize].head / kDescriptorsPerSlot));
      insist(rings_->statuses.at(slots.back()) == VIRTIO_BLK_S_OK, "a request has failed");
    }
    return slots;
  }

 private:
  template <typename Payload>
  void tell(Request request, Payload payload, int file = -1) {
    Header header{.request = request,
                  .payload_bytes = std::is_null_pointer_v<Payload> ? 0 : sizeof payload};
    std::array<iovec, 2> parts{{{&header, sizeof header}, {&payload, header.payload_bytes}}};
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof file)> list{};
    msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
    if (file >= 0) {
      const cmsghdr first{CMSG_LEN(sizeof file), SOL_SOCKET, SCM_RIGHTS};
      std::memcpy(list.data(), &first, sizeof first);
      std::memcpy(list.data() + CMSG_LEN(0), &file, sizeof file);
      message.msg_control = list.data();
      message.msg_controllen = list.size();
    }
    insist(::sendmsg(socket_, &message, MSG_NOSIGNAL) > 0, "the server has hung up");
  }

  template <typename Payload>
  std::uint64_t ask(Request request, Payload payload) {
    tell(request, payload);
    Header header;
    std::uint64_t answer = 0;
    insist(::recv(socket_, &header, sizeof header, MSG_WAITALL) == sizeof header &&
               ::recv(socket_, &answer, sizeof answer, MSG_WAITALL) == sizeof answer,
           "the server has hung up");
    return answer;
  }

  const std::uint32_t block_bytes_;
  const int socket_ = ::socket(AF_UNIX, SOCK_STREAM, 0);
  const int kick_ = ::eventfd(0, EFD_NONBLOCK);
  const int call_ = ::eventfd(0, EFD_NONBLOCK);
  Rings* rings_ = nullptr;
  std::uint16_t offered_ = 0;
  std::uint16_t seen_ = 0;
};

void run_load(const std::vector<std::string>& arguments) {
  insist(arguments.size() == 6, "give SOCKET PATTERN BLOCK_BYTES DEPTH SIZE_BYTES SECONDS");
  const auto block_bytes = static_cast<std::uint32_t>(std::stoul(arguments[2]));
  const auto depth = static_cast<std::uint16_t>(std::stoul(arguments[3]));
  insist(block_bytes > 0 && block_bytes <= kMiB && depth > 0 && depth <= kMaxDepth,
         "it takes blocks of up to 1 MiB, and a depth of up to 32");
  const std::uint64_t blocks = std::stoull(arguments[4]) / block_bytes;
  const std::chrono::duration<double> limit(std::stod(arguments[5]));
  const std::uint32_t type = arguments[1].ends_with("read") ? VIRTIO_BLK_T_IN : VIRTIO_BLK_T_OUT;
  const bool at_random = arguments[1].starts_with("rand");

  Driver driver(arguments[0], block_bytes, depth);
  std::mt19937_64 random(std::random_device{}());
  std::array<Stopwatch::time_point, kMaxDepth> submitted;
  std::vector<Stopwatch::duration> latencies;
  std::uint64_t begun = 0;
  const auto submit = [&](std::uint16_t slot, Stopwatch::time_point now) {
    submitted[slot] = now;
    driver.submit(slot, type, (at_random ? random() : begun) % blocks * block_bytes);
    ++begun;
  };
  const Stopwatch::time_point start = Stopwatch::now();
  for (std::uint16_t slot = 0; slot < depth; ++slot) submit(slot, start);
  while (latencies.size() < begun) {
    const std::vector<std::uint16_t> ended = driver.exchange();
    const Stopwatch::time_point now = Stopwatch::now();
    for (const std::uint16_t slot : ended) {
      latencies.push_back(now - submitted[slot]);
      if (now - start < limit) submit(slot, now);
    }
  }
  driver.submit(0, VIRTIO_BLK_T_FLUSH, 0);
  driver.exchange();
  const std::chrono::duration<double> taken = Stopwatch::now() - start;

  const auto tail = latencies.begin() + std::ssize(latencies) * 99 / 100;
  std::ranges::nth_element(latencies, tail);
  fmt::print("{{\"requests\": {}, \"seconds\": {}, \"p99_us\": {}, \"longest_us\": {}}}\n", begun,
             taken.count(), Microseconds(*tail).count(),
             Microseconds(std::ranges::max(latencies)).count());
}

}  // namespace
}  // namespace covol::vhost

int main(int argc, char** argv) { covol::vhost::run_load({argv + 1, argv + argc}); }
