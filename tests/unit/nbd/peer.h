// An export in memory, and a client that speaks the protocol byte by byte, with the numbers of the
// protocol's document rather than the server's.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <atomic>
#include <thread>

#include "frontend/nbd/wire.h"
#include "platform/files.h"
#include "runtime/sync.h"
#include "support/catch.h"

namespace covol::test {

using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;

// The atomic members may be used from the test's thread.
class MemoryExport final : public Export {
 public:
  static constexpr u64 kSizeBytes = 64 * kMiB;

  MemoryExport(Loop& loop, bool read_only) : loop_(loop), shape_{kSizeBytes, read_only} {}

  Task<Result<DiskShape>> describe() override { co_return shape_; }
  void freeze() override { first_tether_->freeze(); }
  Task<Result<std::unique_ptr<AttachedDisk>>> attach(Tether tether) override {
    if (first_tether_) first_looked_broken = first_tether_->is_broken();
    const bool is_first = !first_tether_;
    if (is_first) first_tether_ = std::move(tether);
    std::unique_ptr<AttachedDisk> user = std::make_unique<User>(*this, is_first);
    co_return user;
  }

  std::atomic<bool> stalled = false;
  std::atomic<bool> full = false;
  std::atomic<bool> first_looked_broken = false;  // When another client came.
  std::atomic<int> clients = 0;
  std::atomic<int> calls = 0;
  std::atomic<int> flushes = 0;
  std::atomic<int> sign_offs = 0;
  std::atomic<int> abandons = 0;

 private:
  struct User final : AttachedDisk {
    User(MemoryExport& owner, bool first) : disk(owner), is_first(first) { ++disk.clients; }
    ~User() override {
      if (is_first) disk.first_tether_.reset();
      --disk.clients;
    }

    [[nodiscard]] DiskShape shape() const override { return disk.shape_; }
    void sign_off() override { ++disk.sign_offs; }
    void abandon() override { ++disk.abandons; }

    Task<Status> read(u64 offset, Scatter buffer) override {
      const ByteSpan data = buffer.buffer();
      co_await disk.take_turn();
      std::copy_n(disk.bytes_.data() + offset, data.size(), data.data());
      co_return Status{};
    }
    Task<Status> write(u64 offset, Gather buffer) override {
      const ByteView data = buffer.buffer();
      co_await disk.take_turn();
      if (disk.full) co_return Error{Errc::kNoSpace, "the volume is full"};
      std::copy_n(data.data(), data.size(), disk.bytes_.data() + offset);
      co_return Status{};
    }
    Task<Status> zero(Range, Zeroing) override { co_return Error{Errc::kFenced, "evicted"}; }
    Task<Status> discard(Range) override { co_return Status{}; }
    Task<Status> flush() override {
      ++disk.flushes;
      co_return Status{};
    }
    // Two stretches of data, one reserved and a hole, of one byte each.
    Task<Result<std::vector<Stretch>>> stretches(Range) override {
      std::vector<Stretch> found(4, {Stretch::Kind::kData, 1});
      found[2].kind = Stretch::Kind::kReserved;
      found[3].kind = Stretch::Kind::kHole;
      co_return found;
    }

    MemoryExport& disk;
    bool is_first;
  };

  Task<> take_turn() {
    ++calls;
    while (stalled) co_await sleep(loop_, std::chrono::milliseconds(5));
  }

  Loop& loop_;
  DiskShape shape_;
  std::optional<Tether> first_tether_;
  Bytes bytes_ = Bytes(kSizeBytes);
};

template <typename Condition>
bool comes_true(Condition condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  while (!condition() && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return condition();
}

inline Bytes counted(std::string_view text) {
  return nbd::pack(static_cast<u32>(text.size()), text);
}

class RawClient {
 public:
  struct Answer {
    u32 code = 0;  // The type of an option's reply; the error of a request's.
    Bytes data;
  };

  explicit RawClient(const std::string& path) : socket_(::socket(AF_UNIX, SOCK_STREAM, 0)) {
    sockaddr_un name{};
    name.sun_family = AF_UNIX;
    path.copy(name.sun_path, sizeof name.sun_path - 1);
    const timeval limit{.tv_sec = 60, .tv_usec = 0};
    ::setsockopt(socket_.get(), SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    REQUIRE(::connect(socket_.get(), reinterpret_cast<const sockaddr*>(&name), sizeof name) == 0);
    REQUIRE(receive(18) == nbd::pack(std::string_view("NBDMAGICIHAVEOPT"), u16{3}));
  }

  void send(const Bytes& bytes) {
    REQUIRE(::send(socket_.get(), bytes.data(), bytes.size(), 0) == std::ssize(bytes));
  }
  Bytes receive(std::size_t count) {
    Bytes bytes(count);
    if (count > 0) {
      REQUIRE(::recv(socket_.get(), bytes.data(), count, MSG_WAITALL) == std::ssize(bytes));
    }
    return bytes;
  }
  template <typename T>
  T get() {
    return nbd::WireReader(receive(sizeof(T))).get<T>();
  }
  // Waits for that, or for another byte.
  bool is_dropped() {
    char next = 0;
    const ssize_t count = ::recv(socket_.get(), &next, 1, 0);
    return count == 0 || (count < 0 && errno == ECONNRESET);
  }
  // All that a TCP server learns when a client closes its socket.
  void stop_sending() { ::shutdown(socket_.get(), SHUT_WR); }
  void hang_up() { socket_ = UniqueFd(); }

  void send_option(u32 option, const Bytes& data = {}) {
    send(nbd::pack(std::string_view("IHAVEOPT"), option, static_cast<u32>(data.size()), data));
  }
  Answer option_reply() {
    REQUIRE(get<u64>() == 0x3e889045565a9);
    get<u32>();
    const u32 type = get<u32>();
    return {type, receive(get<u32>())};
  }
  // The type of the last reply.
  u32 option(u32 option, const Bytes& data = {}) {
    send_option(option, data);
    for (;;) {
      const u32 type = option_reply().code;
      if (type < 2 || type > 4) return type;
    }
  }

  void send_request(u16 command, u64 offset, u32 length, u16 flags = 0, const Bytes& data = {}) {
    send(nbd::pack(u32{0x25609513}, flags, command, ++cookie_, offset, length, data));
  }
  // `data_bytes` follow a simple reply that reports success.
  Answer reply(std::size_t data_bytes = 0) {
    const u32 magic = get<u32>();
    const u32 head = get<u32>();
    REQUIRE(get<u64>() <= cookie_);
    if (magic == 0x67446698) return {head, receive(head == 0 ? data_bytes : 0)};
    REQUIRE((magic == 0x668e33ef && head >> 16 == 1));
    const Bytes data = receive(get<u32>());
    return {(head & 0x8000) != 0 ? nbd::WireReader(data).get<u32>() : 0, data};
  }
  u32 error_of(u16 command, u64 offset, u32 length, u16 flags = 0) {
    send_request(command, offset, length, flags, Bytes(command == 1 ? length : 0));
    return reply(command == 0 ? length : 0).code;
  }

 private:
  UniqueFd socket_;
  u64 cookie_ = 0;
};

}  // namespace covol::test
