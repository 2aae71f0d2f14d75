// Checks of single values. An error says what is wrong with the value and what to write instead;
// the caller adds where it stands.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/log.h"
#include "base/result.h"
#include "base/types.h"

namespace covol::config {

Result<std::string> parse_node_name(std::string_view text);
Result<log::Level> parse_log_level(std::string_view text);
// Gives the form that config.h promises.
Result<std::string> parse_address(std::string_view text, std::uint16_t default_port);
Result<std::string> parse_initiator_name(std::string_view text);
Result<std::string> parse_chap_user(std::string_view text);
Result<std::uint32_t> parse_transfer_size(std::string_view text);
Result<Duration> parse_duration_up_to(std::string_view text, Duration longest);
// By name, or by number.
Result<std::uint32_t> find_group(const std::string& name);

// The error never shows the secret, nor a `path` that may be a secret typed in the wrong place.
Result<std::string> read_secret(const std::string& path);

// The name in the contents of open-iscsi's initiatorname.iscsi.
std::optional<std::string> initiator_name_in(std::string_view open_iscsi_file);

}  // namespace covol::config
