// What is particular to one host: covold's configuration file, checked, with defaults filled in
// and secrets read. docs/configuration.md describes each setting.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/log.h"
#include "base/result.h"
#include "base/types.h"

namespace covol {

inline constexpr std::string_view kDefaultConfigPath = "/etc/covol/covold.toml";

// The member of each struct is named after its setting. Paths are absolute. An address is always
// "HOST:PORT", where HOST is a host name, an IPv4 address or an IPv6 address in brackets.
struct Config {
  struct Node {
    std::string name;  // Letters, digits, '.', '_' and '-'.
    std::string state_dir = "/var/lib/covol";
    std::string mount_root = "/mnt/ClusterStorage";
    log::Level log_level = log::Level::kInfo;
    Duration poll_limit = std::chrono::microseconds(200);

    bool operator==(const Node&) const = default;
  };

  struct Cluster {
    std::vector<std::string> addresses;  // At least one, in order of preference.
    std::vector<std::uint32_t> tiers;    // Of each address, from 0. Equals have the same.

    bool operator==(const Cluster&) const = default;
  };

  struct Admin {
    std::string socket = "/run/covol/admin.sock";
    std::string group;                      // Empty: root only.
    std::optional<std::uint32_t> group_id;  // Of `group`.

    bool operator==(const Admin&) const = default;
  };

  struct Nbd {
    std::string socket;                     // By default beside the admin socket.
    std::optional<std::uint32_t> group_id;  // Of the setting `group`. None: root only.
    std::vector<std::string> addresses;

    bool operator==(const Nbd&) const = default;
  };

  struct Metrics {
    std::string listen;  // An address. Empty: there are no metrics.

    bool operator==(const Metrics&) const = default;
  };

  // These count only with `covold --service`.
  struct Service {
    Duration mount_wait = std::chrono::seconds(60);
    bool seal_mount_root = true;
    bool lock_memory = true;

    bool operator==(const Service&) const = default;
  };

  struct Chap {
    std::string user;
    std::string secret;  // Must never reach a log or a message.

    bool operator==(const Chap&) const = default;
  };

  struct Portal {
    std::string address;
    std::optional<Chap> chap;
    std::optional<Chap> target_chap;  // Only together with `chap`.

    bool operator==(const Portal&) const = default;
  };

  struct Iscsi {
    std::string initiator_name;
    std::optional<std::uint32_t> max_transfer_bytes;  // A multiple of 4 KiB.
    std::vector<Portal> portals;                      // At least one.

    bool operator==(const Iscsi&) const = default;
  };

  Node node;
  Cluster cluster;
  Admin admin;
  Nbd nbd;
  Metrics metrics;
  Service service;
  Iscsi iscsi;
};

// An error is one line, "FILE:LINE: what is wrong and how to mend it", and shows no secret.
Result<Config> load_config(const std::string& path);
// Its two steps.
Result<std::string> read_config_text(const std::string& path);
Result<Config> parse_config(const std::string& path, std::string_view text);

}  // namespace covol
