// Logging, from any thread, to standard error. A message is always one line: control characters
// in it are escaped, so that a name chosen by a user cannot forge an entry.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string_view>

namespace covol::log {

enum class Level : std::uint8_t { kDebug, kInfo, kWarning, kError, kOff };

void set_level(Level level);
void write(Level level, fmt::string_view format, fmt::format_args args);

template <typename... Args>
void debug(fmt::format_string<const Args&...> format, const Args&... args) {
  write(Level::kDebug, format, fmt::make_format_args(args...));
}
template <typename... Args>
void info(fmt::format_string<const Args&...> format, const Args&... args) {
  write(Level::kInfo, format, fmt::make_format_args(args...));
}
template <typename... Args>
void warning(fmt::format_string<const Args&...> format, const Args&... args) {
  write(Level::kWarning, format, fmt::make_format_args(args...));
}
template <typename... Args>
void error(fmt::format_string<const Args&...> format, const Args&... args) {
  write(Level::kError, format, fmt::make_format_args(args...));
}

}  // namespace covol::log
