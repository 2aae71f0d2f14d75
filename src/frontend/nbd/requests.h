// The requests of the transmission phase: a state machine over bytes, which does no I/O.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "frontend/nbd/wire.h"

namespace covol::nbd {

// A request may hold a number that is none of these.
enum class Command : std::uint16_t {
  kRead = 0,
  kWrite = 1,
  kDisconnect = 2,
  kFlush = 3,
  kTrim = 4,
  kWriteZeroes = 6,
  kBlockStatus = 7,
};

enum class CommandFlag : std::uint16_t {
  kFua = 1 << 0,
  kNoHole = 1 << 1,
  kDontFragment = 1 << 2,
  kOnlyOne = 1 << 3,
  kFastZero = 1 << 4,
};

// The protocol's own numbers, whatever the platform's are.
enum class WireError : std::uint8_t {
  kNotPermitted = 1,
  kIo = 5,
  kInvalid = 22,
  kNoSpace = 28,
  kOverflow = 75,
};

struct Failure {
  WireError error = WireError::kIo;
  std::string message;
};

// Bytes that are not cleared first.
class Payload {
 public:
  Payload() = default;
  explicit Payload(std::size_t size_bytes)
      : data_(static_cast<std::byte*>(::operator new(size_bytes))), size_bytes_(size_bytes) {}

  [[nodiscard]] ByteSpan bytes() const { return {data_.get(), data_ ? size_bytes_ : 0}; }

 private:
  struct Free {
    void operator()(std::byte* data) const { ::operator delete(data); }
  };
  std::unique_ptr<std::byte, Free> data_;
  std::size_t size_bytes_ = 0;
};

struct Request {
  Command command{};
  std::uint16_t flags = 0;
  std::uint64_t cookie = 0;
  std::uint64_t offset = 0;
  std::uint32_t length_bytes = 0;
  Payload payload;  // Of a write.

  [[nodiscard]] bool has(CommandFlag flag) const { return (flags & raw(flag)) != 0; }
  // What it carries or asks for.
  [[nodiscard]] std::size_t data_bytes() const {
    return command == Command::kRead || command == Command::kWrite ? length_bytes : 0;
  }
  // Only once check() has passed it.
  [[nodiscard]] Range bytes() const { return {offset, offset + length_bytes}; }
};

// Why the request must not be carried out, if it must not.
std::optional<Failure> check(const Request& request, const Terms& terms);

// Adds it to `stream` as the client sent it.
void put_request(Bytes& stream, const Request& request);

// Call next() until it gives nothing, then put more of the stream into room(). Small requests
// arrive many at a time; the rest of a large write goes straight to its own buffer.
class RequestParser {
 public:
  std::optional<Request> next();
  // The data of the read or write that next() would begin on, and would allocate for. Otherwise 0.
  [[nodiscard]] std::size_t upcoming_bytes() const;
  // The stream cannot be followed any further. Empty if it can.
  [[nodiscard]] std::string_view fault() const { return fault_; }

  // Never empty.
  ByteSpan room();
  void filled(std::size_t count);
  // Adds what it has been given, and next() has not.
  void put_rest(Bytes& stream) const;

 private:
  static constexpr std::size_t kBufferBytes = 64 * kKiB;

  void start_request();
  [[nodiscard]] bool has_header() const;
  [[nodiscard]] ByteSpan missing() const;
  [[nodiscard]] bool fills_directly() const { return missing().size() >= kBufferBytes / 2; }

  Payload buffer_{kBufferBytes};
  std::size_t begin_ = 0;  // Of what has not been parsed.
  std::size_t end_ = 0;
  std::optional<Request> partial_;
  std::size_t payload_filled_ = 0;
  std::string_view fault_;
};

}  // namespace covol::nbd
