// The encoding of records on the LUN and of messages between nodes.
//
// Integers, enums and times are little-endian at their own width. Strings and vectors have a 32-bit
// count first, an optional a flag byte, a variant an index byte. A struct lists its members in
//     static auto fields(auto& self) { return std::tie(self.a, self.b); }
// and is written as a 32-bit length and those members. A reader skips members that it does not
// know and leaves missing ones at their defaults, so a struct may grow at its end.
#pragma once

#include <algorithm>
#include <optional>
#include <tuple>
#include <utility>
#include <variant>

#include "base/types.h"

namespace covol {

template <typename T>
concept Record = requires(T& value) { T::fields(value); };

// Encoded like Bytes, from pieces that lie elsewhere. Decoded, it is one piece of the input.
struct BorrowedBytes {
  std::vector<ByteView> pieces = {ByteView()};  // Decoding gives one.
};

class Encoder {
 public:
  Bytes take() { return std::exchange(out_, {}); }
  [[nodiscard]] ByteView bytes() const { return out_; }
  void clear() { out_.clear(); }

  template <typename T>
    requires std::is_integral_v<T> || std::is_enum_v<T>
  void put(T value) {
    put_integer(static_cast<std::uint64_t>(value), sizeof(T));
  }
  void put(WallTime time) { put(time.time_since_epoch().count()); }
  void put(const Uuid& id) { put_bytes(std::as_bytes(std::span(id.bytes))); }
  void put(const std::string& text) { put_counted(std::as_bytes(std::span(text))); }
  void put(const Bytes& bytes) { put_counted(bytes); }
  void put(const BorrowedBytes& bytes);

  template <typename T>
  void put(const std::vector<T>& items) {
    put(static_cast<std::uint32_t>(items.size()));
    for (const T& item : items) put(item);
  }
  template <typename T>
  void put(const std::optional<T>& item) {
    put(item.has_value());
    if (item) put(*item);
  }
  template <typename... Ts>
  void put(const std::variant<Ts...>& choice) {
    put(static_cast<std::uint8_t>(choice.index()));
    std::visit([this](const auto& item) { this->put(item); }, choice);
  }
  template <Record T>
  void put(const T& record) {
    const std::size_t start = open_length();
    std::apply([&](const auto&... members) { (this->put(members), ...); }, T::fields(record));
    close_length(start);
  }

 private:
  void put_integer(std::uint64_t value, std::size_t width);
  void put_bytes(ByteView bytes);
  void put_counted(ByteView bytes);
  std::size_t open_length();
  void close_length(std::size_t start);

  Bytes out_;
};

// Never reads past its input. After the first fault it stays failed and yields zeros.
class Decoder {
 public:
  explicit Decoder(ByteView in) : in_(in) {}

  [[nodiscard]] bool failed() const { return failed_; }
  [[nodiscard]] bool finished() const { return in_.empty(); }

  template <typename T>
    requires std::is_integral_v<T> || std::is_enum_v<T>
  void get(T& value) {
    value = static_cast<T>(get_integer(sizeof(T)));
  }
  void get(WallTime& time);
  void get(Uuid& id);
  void get(std::string& text);
  void get(Bytes& bytes);
  void get(BorrowedBytes& bytes);

  template <typename T>
  void get(std::vector<T>& items) {
    items.clear();
    for (std::uint64_t left = get_integer(4); left > 0 && !failed_; --left) {
      get(items.emplace_back());
    }
  }
  template <typename T>
  void get(std::optional<T>& item) {
    item.reset();
    if (get_integer(1) != 0) get(item.emplace());
  }
  template <typename... Ts>
  void get(std::variant<Ts...>& choice) {
    const std::uint64_t wanted = get_integer(1);
    if (wanted >= sizeof...(Ts)) failed_ = true;
    std::uint64_t index = 0;
    ((index++ == wanted ? get(choice.template emplace<Ts>()) : void()), ...);
  }
  template <Record T>
  void get(T& record) {
    Decoder body(take(get_integer(4)));
    std::apply([&](auto&... members) { ((body.in_.empty() ? void() : body.get(members)), ...); },
               T::fields(record));
    failed_ = failed_ || body.failed_;
  }

 private:
  std::uint64_t get_integer(std::size_t width);
  ByteView take(std::size_t count);

  ByteView in_;
  bool failed_ = false;
};

template <typename T>
Bytes encode(const T& value) {
  Encoder encoder;
  encoder.put(value);
  return encoder.take();
}

// Bytes after the value are ignored.
template <typename T>
std::optional<T> decode(ByteView bytes) {
  Decoder decoder(bytes);
  T value{};
  decoder.get(value);
  if (decoder.failed()) return std::nullopt;
  return value;
}

}  // namespace covol
