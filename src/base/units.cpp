#include "base/units.h"

#include <fmt/core.h>

#include <array>
#include <limits>
#include <optional>

#include "base/spelling.h"
#include "base/text.h"

namespace covol {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kSpaces = " \t\r\n";
constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyz";
constexpr std::size_t kMaxFractionDigits = 9;
constexpr std::uint64_t kLargest = std::numeric_limits<std::uint64_t>::max();

struct TimeUnit {
  Duration length;
  std::array<std::string_view, 5> names;  // The first is the one that is printed.
};

constexpr std::array<TimeUnit, 7> kTimeUnits = {{
    {std::chrono::days(1), {"d", "day", "days"}},
    {std::chrono::hours(1), {"h", "hr", "hrs", "hour", "hours"}},
    {std::chrono::minutes(1), {"m", "min", "mins", "minute", "minutes"}},
    {std::chrono::seconds(1), {"s", "sec", "secs", "second", "seconds"}},
    {std::chrono::milliseconds(1), {"ms", "msec", "millisecond", "milliseconds"}},
    {std::chrono::microseconds(1), {"us", "usec", "microsecond", "microseconds"}},
    {std::chrono::nanoseconds(1), {"ns", "nsec", "nanosecond", "nanoseconds"}},
}};

// "1.5 gib" is {"1", "5", "gib"}.
struct Quantity {
  std::string_view whole;
  std::string_view fraction;
  std::string_view unit;
};

// Removes the leading run of `characters` from `text`, and returns it.
std::string_view take(std::string_view& text, std::string_view characters) {
  const std::string_view run = text.substr(0, text.find_first_not_of(characters));
  text.remove_prefix(run.size());
  return run;
}

std::optional<Quantity> take_quantity(std::string_view& text) {
  Quantity quantity;
  take(text, kSpaces);
  quantity.whole = take(text, kDigits);
  if (quantity.whole.empty()) return std::nullopt;
  if (text.starts_with('.')) {
    text.remove_prefix(1);
    quantity.fraction = take(text, kDigits).substr(0, kMaxFractionDigits);
    if (quantity.fraction.empty()) return std::nullopt;
  }
  take(text, kSpaces);
  quantity.unit = take(text, kLetters);
  take(text, kSpaces);
  return quantity;
}

// The quantity times `scale`, rounded down; none if that overflows.
std::optional<std::uint64_t> scaled(const Quantity& quantity, std::uint64_t scale) {
  std::uint64_t whole = 0;
  for (const char character : quantity.whole) {
    const auto digit = static_cast<std::uint64_t>(character - '0');
    if (whole > (kLargest - digit) / 10) return std::nullopt;
    whole = whole * 10 + digit;
  }
  std::uint64_t numerator = 0;
  std::uint64_t denominator = 1;
  for (const char character : quantity.fraction) {
    numerator = numerator * 10 + static_cast<std::uint64_t>(character - '0');
    denominator *= 10;
  }
  const std::uint64_t part =
      scale / denominator * numerator + scale % denominator * numerator / denominator;
  if (whole > (kLargest - part) / scale) return std::nullopt;
  return whole * scale + part;
}

std::optional<std::uint64_t> bytes_in(std::string_view unit) {
  if (unit.empty() || unit == "b" || unit == "byte" || unit == "bytes") return 1;
  const std::size_t power = std::string_view("kmgtpe").find(unit.front());
  const std::string_view rest = unit.substr(1);
  const bool known = rest.empty() || rest == "i" || rest == "b" || rest == "ib";
  if (power == std::string_view::npos || !known) return std::nullopt;
  return std::uint64_t{1} << (10 * (power + 1));
}

std::optional<std::uint64_t> nanoseconds_in(std::string_view unit) {
  if (unit.empty()) return std::nullopt;
  for (const TimeUnit& candidate : kTimeUnits) {
    for (const std::string_view name : candidate.names) {
      if (name == unit) return static_cast<std::uint64_t>(candidate.length.count());
    }
  }
  return std::nullopt;
}

Error bad(std::string_view text, std::string_view complaint) {
  return {Errc::kInvalidArgument, fmt::format("\"{}\" {}", printable(text), complaint)};
}

}  // namespace

Result<std::uint64_t> parse_size(std::string_view text) {
  const std::string lower = to_lower(text);
  std::string_view rest = lower;
  const std::optional<Quantity> quantity = take_quantity(rest);
  const std::optional<std::uint64_t> scale = quantity ? bytes_in(quantity->unit) : std::nullopt;
  if (!quantity || !scale || !rest.empty() || (*scale == 1 && !quantity->fraction.empty())) {
    return bad(text, "is not a size: write a number of bytes, or one like 512K, 64MiB or 1.5G");
  }
  const std::optional<std::uint64_t> bytes = scaled(*quantity, *scale);
  if (!bytes) return bad(text, "is too large: a size must be below 16 EiB");
  return *bytes;
}

Result<Duration> parse_duration(std::string_view text) {
  const std::string lower = to_lower(text);
  if (lower == "0") return Duration::zero();
  std::string_view rest = lower;
  Duration total{};
  do {
    const std::optional<Quantity> quantity = take_quantity(rest);
    const std::optional<std::uint64_t> scale =
        quantity ? nanoseconds_in(quantity->unit) : std::nullopt;
    if (!quantity || !scale) {
      return bad(text, "is not a duration: write a number and a unit, like 250ms, 4s, 10m or 1h");
    }
    const std::optional<std::uint64_t> part = scaled(*quantity, *scale);
    if (!part || *part > static_cast<std::uint64_t>((Duration::max() - total).count())) {
      return bad(text, "is too long: a duration must be below 292 years");
    }
    total += Duration(static_cast<Duration::rep>(*part));
  } while (!rest.empty());
  return total;
}

std::string format_duration(Duration duration) {
  if (duration == Duration::zero()) return "0s";
  std::size_t unit = 0;
  while (duration % kTimeUnits[unit].length != Duration::zero()) ++unit;
  return fmt::format("{}{}", duration / kTimeUnits[unit].length, kTimeUnits[unit].names[0]);
}

}  // namespace covol
