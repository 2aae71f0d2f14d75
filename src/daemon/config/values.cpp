#include "daemon/config/values.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <grp.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <filesystem>
#include <vector>

#include "base/spelling.h"
#include "base/text.h"
#include "base/units.h"
#include "daemon/config/text_file.h"

namespace covol::config {
namespace {

constexpr std::size_t kMaxNodeNameBytes = 63;
constexpr std::size_t kMaxHostNameBytes = 253;
constexpr std::size_t kMaxIscsiNameBytes = 223;  // RFC 7143, section 4.2.7.1.
constexpr std::size_t kMaxChapBytes = 255;       // What libiscsi keeps of a user or a secret.
constexpr std::uint64_t kMaxTransferBytes = kGiB;

Error invalid(std::string message) { return {Errc::kInvalidArgument, std::move(message)}; }

Error bad(std::string_view text, std::string_view complaint) {
  return invalid(fmt::format("\"{}\" {}", printable(text), complaint));
}

bool is_alphanumeric(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
}

// Starts with a letter or digit, and goes on with those and `punctuation`.
bool is_word(std::string_view text, std::string_view punctuation, std::size_t max_bytes) {
  return !text.empty() && text.size() <= max_bytes && is_alphanumeric(text.front()) &&
         std::ranges::all_of(text, [&](char c) {
           return is_alphanumeric(c) || punctuation.find(c) != std::string_view::npos;
         });
}

template <typename T>
std::optional<T> parse_number(std::string_view text) {
  T number{};
  const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (failure != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return number;
}

// In its usual spelling, so that equal addresses compare equal.
std::optional<std::string> numeric_host(int family, std::string_view host) {
  in6_addr binary{};
  std::array<char, INET6_ADDRSTRLEN> text{};
  if (inet_pton(family, std::string(host).c_str(), &binary) != 1) return std::nullopt;
  return inet_ntop(family, &binary, text.data(), text.size());
}

std::optional<std::string> parse_host(std::string_view host) {
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  if (const auto ipv6 = numeric_host(AF_INET6, host)) return fmt::format("[{}]", *ipv6);
  if (host.find_first_not_of("0123456789.") == std::string_view::npos) {
    return numeric_host(AF_INET, host);
  }
  if (!is_word(host, ".-_", kMaxHostNameBytes)) return std::nullopt;
  return to_lower(host);
}

}  // namespace

Result<std::string> parse_node_name(std::string_view text) {
  if (is_word(text, ".-_", kMaxNodeNameBytes) && text.find("..") == std::string_view::npos) {
    return std::string(text);
  }
  return bad(text,
             "is not a node name: use up to 63 letters, digits, '-', '_' and single dots, "
             "starting with a letter or digit");
}

Result<log::Level> parse_log_level(std::string_view text) {
  const std::string name = to_lower(text);
  if (name == "debug") return log::Level::kDebug;
  if (name == "info") return log::Level::kInfo;
  if (name == "warning") return log::Level::kWarning;
  if (name == "error") return log::Level::kError;
  return bad(text, "is not a log level: use debug, info, warning or error");
}

Result<std::string> parse_address(std::string_view text, std::uint16_t default_port) {
  if (text.find_first_of("/@%") != std::string_view::npos) {
    // Not quoted, since an iSCSI URL can hold a secret.
    return invalid("write just HOST or HOST:PORT, without a scheme, user, zone, prefix or path");
  }
  const std::size_t colon = text.rfind(':');
  const bool has_port = colon != std::string_view::npos && colon > 0 &&
                        (text.find(':') == colon || text[colon - 1] == ']');
  const std::optional<std::string> host = parse_host(has_port ? text.substr(0, colon) : text);
  if (!host) {
    return bad(text, fmt::format("is not an address: write one like 10.0.0.1, 10.0.0.1:{0}, "
                                 "[fd00::1]:{0} or a host name",
                                 default_port));
  }
  if (*host == "0.0.0.0" || *host == "[::]") {
    return bad(text, "is a wildcard: write the address that others connect to");
  }
  const std::uint16_t port =
      has_port ? parse_number<std::uint16_t>(text.substr(colon + 1)).value_or(0) : default_port;
  if (port == 0) return bad(text, "has a bad port: use a number from 1 to 65535");
  return fmt::format("{}:{}", *host, port);
}

Result<std::string> parse_initiator_name(std::string_view text) {
  const std::string kind = to_lower(text.substr(0, 4));
  const bool known = kind == "iqn." || kind == "eui." || kind == "naa.";
  if (known && text.size() > kind.size() && is_word(text, ".-_:", kMaxIscsiNameBytes)) {
    return std::string(text);
  }
  return bad(text, "is not an iSCSI name: write one like iqn.2026-01.org.example:node1");
}

Result<std::string> parse_chap_user(std::string_view text) {
  if (!text.empty() && text.size() <= kMaxChapBytes && printable(text) == text) {
    return std::string(text);
  }
  return invalid("a CHAP user has 1 to 255 bytes of printable text");
}

Result<std::uint32_t> parse_transfer_size(std::string_view text) {
  const Result<std::uint64_t> bytes = parse_size(text);
  if (!bytes.ok()) return bytes.error();
  if (*bytes == 0 || *bytes % kBlockBytes != 0 || *bytes > kMaxTransferBytes) {
    return bad(text, "is not a multiple of 4 KiB from 4 KiB to 1 GiB");
  }
  return static_cast<std::uint32_t>(*bytes);
}

Result<Duration> parse_duration_up_to(std::string_view text, Duration longest) {
  Result<Duration> wait = parse_duration(text);
  if (wait.ok() && *wait > longest) {
    return bad(text, "is too long: give at most " + format_duration(longest));
  }
  return wait;
}

Result<std::uint32_t> find_group(const std::string& name) {
  std::vector<char> members(kMiB);
  group entry{};
  group* found = nullptr;
  getgrnam_r(name.c_str(), &entry, members.data(), members.size(), &found);
  if (found != nullptr) return std::uint32_t{found->gr_gid};
  if (const auto number = parse_number<std::uint32_t>(name)) return *number;
  return bad(name, "is not a group on this host: add it with groupadd, or remove the setting");
}

Result<std::string> read_secret(const std::string& path) {
  Result<std::string> secret = read_text_file(path);
  if (secret.is(Errc::kNotFound)) {
    return invalid("there is no such file: give the path of a file that holds the secret alone");
  }
  if (!secret.ok()) return secret.error().within("cannot read " + printable(path));
  secret->erase(secret->find_last_not_of('\n') + 1);
  if (secret->empty() || secret->size() > kMaxChapBytes ||
      secret->find_first_of(std::string_view("\n\0", 2)) != std::string::npos) {
    return invalid(
        fmt::format("{} must hold the secret alone: one line of 1 to 255 bytes", printable(path)));
  }
  using std::filesystem::perms;
  std::error_code ignored;
  if ((std::filesystem::status(path, ignored).permissions() & perms::others_read) != perms::none) {
    log::warning("every user of this host can read the secret in {}: run chmod 600 on it", path);
  }
  return secret;
}

std::optional<std::string> initiator_name_in(std::string_view open_iscsi_file) {
  constexpr std::string_view kKey = "InitiatorName=";
  while (!open_iscsi_file.empty()) {
    std::string line(open_iscsi_file.substr(0, open_iscsi_file.find('\n')));
    open_iscsi_file.remove_prefix(std::min(line.size() + 1, open_iscsi_file.size()));
    std::erase_if(line, [](char c) { return c == ' ' || c == '\t'; });
    if (line.starts_with(kKey)) return line.substr(kKey.size());
  }
  return std::nullopt;
}

}  // namespace covol::config
