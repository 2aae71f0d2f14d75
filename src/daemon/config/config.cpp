#include "daemon/config.h"

#include <fmt/core.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/spelling.h"
#include "daemon/config/document.h"
#include "daemon/config/text_file.h"
#include "daemon/config/values.h"

namespace covol {
namespace config {
namespace {

namespace fs = std::filesystem;

constexpr std::uint16_t kClusterPort = 7440;
constexpr std::uint16_t kIscsiPort = 3260;
constexpr std::uint16_t kNbdPort = 10809;
constexpr std::uint16_t kMetricsPort = 7441;
constexpr std::size_t kMaxSocketPathBytes = sizeof(sockaddr_un::sun_path) - 1;
constexpr Duration kMaxMountWait = std::chrono::hours(24);
constexpr Duration kMaxPollLimit = std::chrono::milliseconds(2);
constexpr const char* kNbdSocketName = "nbd.sock";
constexpr const char* kOpenIscsiNameFile = "/etc/iscsi/initiatorname.iscsi";
constexpr std::string_view kInitiatorPrefix = "iqn.2026-01.local.covol:";

constexpr auto kSchema = std::to_array<Key>({
    {"", "node", Type::kTable},
    {"node", "name"},
    {"node", "state_dir"},
    {"node", "mount_root"},
    {"node", "log_level"},
    {"node", "poll_limit", Type::kTextOrNumber},
    {"", "cluster", Type::kTable},
    {"cluster", "addresses", Type::kRanking},
    {"", "admin", Type::kTable},
    {"admin", "socket"},
    {"admin", "group", Type::kTextOrNumber},
    {"", "nbd", Type::kTable},
    {"nbd", "socket"},
    {"nbd", "group", Type::kTextOrNumber},
    {"nbd", "addresses", Type::kTextList},
    {"", "metrics", Type::kTable},
    {"metrics", "listen"},
    {"", "service", Type::kTable},
    {"service", "mount_wait", Type::kTextOrNumber},
    {"service", "seal_mount_root", Type::kSwitch},
    {"service", "lock_memory", Type::kSwitch},
    {"", "iscsi", Type::kTable},
    {"iscsi", "initiator_name"},
    {"iscsi", "max_transfer_size", Type::kTextOrNumber},
    {"iscsi", "portal", Type::kTableList},
    {"iscsi.portal", "address"},
    {"iscsi.portal", "chap_user"},
    {"iscsi.portal", "chap_secret_file"},
    {"iscsi.portal", "target_chap_user"},
    {"iscsi.portal", "target_chap_secret_file"},
});

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::string default_initiator_name(std::string_view node_name) {
  const Result<std::string> file = read_text_file(kOpenIscsiNameFile);
  if (const auto name = file.ok() ? initiator_name_in(*file) : std::nullopt) return *name;
  std::string name = to_lower(node_name);
  std::ranges::replace(name, '_', '-');
  return fmt::format("{}{}", kInitiatorPrefix, name);
}

// Gives the document its meaning. It goes on after a fault, and keeps the first.
class Loader {
 public:
  Loader(const std::string& path, const Document& document) : path_(path), document_(document) {}

  Result<Config> load() {
    load_node(table("node"));
    load_cluster(table("cluster"));
    load_admin(table("admin"));
    load_nbd(table("nbd"));
    load_metrics(table("metrics"));
    load_service(table("service"));
    load_iscsi(table("iscsi"));
    if (fault_) return *fault_;
    return std::move(config_);
  }

 private:
  void load_node(const Table& source) {
    Config::Node& node = config_.node;
    if (const Value* name = source.find("name")) {
      store(node.name, *name, parse_node_name(name->text));
    } else {
      store(node.name, {"name is not set in [node], and the host name will not do", "", 0},
            parse_node_name(host_name()));
    }
    if (const Value* level = source.find("log_level")) {
      store(node.log_level, *level, parse_log_level(level->text));
    }
    if (const Value* limit = source.find("poll_limit")) {
      store(node.poll_limit, *limit, parse_duration_up_to(limit->text, kMaxPollLimit));
    }
    load_path(node.state_dir, source.find("state_dir"));
    const Value* mount_root = source.find("mount_root");
    load_path(node.mount_root, mount_root);
    if (mount_root != nullptr && fs::path(node.mount_root).relative_path().empty()) {
      report(mount_root->line, "mount_root cannot be /: give the volumes a folder of their own");
    }
    if ((node.state_dir + '/').starts_with(node.mount_root + '/')) {
      report(source.line, "state_dir is inside mount_root, where a volume could hide it: move one");
    }
  }

  void load_cluster(const Table& source) {
    std::vector<std::string>& addresses = config_.cluster.addresses;
    for (const Value& value : source.values) {
      std::string address;
      store(address, value, parse_address(value.text, kClusterPort));
      if (std::ranges::count(addresses, address) != 0) report_repeat(value, address);
      addresses.push_back(std::move(address));
      config_.cluster.tiers.push_back(value.rank);
    }
    if (addresses.empty()) {
      report(source.line,
             "this host has no cluster address: under [cluster], list those that the other nodes "
             "connect to, as in addresses = [\"10.0.0.1\"]");
    }
  }

  void load_admin(const Table& source) {
    Config::Admin& admin = config_.admin;
    load_socket(admin.socket, source.find("socket"));
    if (const Value* group = source.find("group")) {
      admin.group = group->text;
      store(admin.group_id, *group, find_group(group->text));
    }
  }

  void load_nbd(const Table& source) {
    Config::Nbd& nbd = config_.nbd;
    if (const Value* socket = source.find("socket")) {
      load_socket(nbd.socket, socket);
    } else {
      nbd.socket = fs::path(config_.admin.socket).replace_filename(kNbdSocketName);
      if (nbd.socket.size() > kMaxSocketPathBytes) {
        report(source.line,
               fmt::format("the path {} has over {} bytes: under [nbd], set a shorter socket",
                           nbd.socket, kMaxSocketPathBytes));
      }
    }
    if (nbd.socket == config_.admin.socket) {
      report(source.line, "the socket of [nbd] is that of [admin]: give each its own");
    }
    if (const Value* group = source.find("group")) {
      store(nbd.group_id, *group, find_group(group->text));
    }
    for (const Value& value : source.values) {
      if (value.key != "addresses") continue;
      std::string address;
      store(address, value, parse_address(value.text, kNbdPort));
      if (std::ranges::count(nbd.addresses, address) != 0 ||
          std::ranges::count(config_.cluster.addresses, address) != 0) {
        report_repeat(value, address);
      }
      nbd.addresses.push_back(std::move(address));
    }
  }

  void load_metrics(const Table& source) {
    const Value* value = source.find("listen");
    if (value == nullptr) return;
    std::string& address = config_.metrics.listen;
    store(address, *value, parse_address(value->text, kMetricsPort));
    if (std::ranges::count(config_.cluster.addresses, address) != 0 ||
        std::ranges::count(config_.nbd.addresses, address) != 0) {
      report(
          value->line,
          fmt::format("listen: {} is taken by [cluster] or [nbd]: choose another port", address));
    }
  }

  void load_service(const Table& source) {
    Config::Service& service = config_.service;
    if (const Value* wait = source.find("mount_wait")) {
      store(service.mount_wait, *wait, parse_duration_up_to(wait->text, kMaxMountWait));
    }
    load_switch(service.seal_mount_root, source.find("seal_mount_root"));
    load_switch(service.lock_memory, source.find("lock_memory"));
  }

  static void load_switch(bool& setting, const Value* value) {
    if (value != nullptr) setting = value->text == "true";
  }

  void load_iscsi(const Table& source) {
    Config::Iscsi& iscsi = config_.iscsi;
    if (const Value* name = source.find("initiator_name")) {
      store(iscsi.initiator_name, *name, parse_initiator_name(name->text));
    } else {
      store(iscsi.initiator_name, {kOpenIscsiNameFile, "", 0},
            parse_initiator_name(default_initiator_name(config_.node.name)));
    }
    if (const Value* size = source.find("max_transfer_size")) {
      store(iscsi.max_transfer_bytes, *size, parse_transfer_size(size->text));
    }
    const auto [first, last] = document_.equal_range("iscsi.portal");
    for (auto portal = first; portal != last; ++portal) load_portal(portal->second);
    if (first == last) {
      report(0,
             "no portal is given: add a table [[iscsi.portal]] with the array's address, as in "
             "address = \"10.1.0.10\"");
    }
  }

  void load_portal(const Table& source) {
    Config::Portal portal;
    if (const Value* address = source.find("address")) {
      store(portal.address, *address, parse_address(address->text, kIscsiPort));
      if (std::ranges::count(config_.iscsi.portals, portal.address, &Config::Portal::address) > 0) {
        report_repeat(*address, portal.address);
      }
    } else {
      report(source.line, "this portal has no address: add one, as in address = \"10.1.0.10\"");
    }
    portal.chap = load_chap(source, "chap_user", "chap_secret_file");
    portal.target_chap = load_chap(source, "target_chap_user", "target_chap_secret_file");
    if (portal.target_chap && !portal.chap) {
      report(source.line, "mutual CHAP works both ways: add chap_user and chap_secret_file");
    }
    config_.iscsi.portals.push_back(std::move(portal));
  }

  std::optional<Config::Chap> load_chap(const Table& source, std::string_view user_key,
                                        std::string_view file_key) {
    const Value* user = source.find(user_key);
    const Value* file = source.find(file_key);
    if (user == nullptr && file == nullptr) return std::nullopt;
    if (user == nullptr || file == nullptr) {
      report((user != nullptr ? user : file)->line,
             fmt::format("{} and {} go together: give both or neither", user_key, file_key));
      return std::nullopt;
    }
    Config::Chap chap;
    std::string path;
    store(chap.user, *user, parse_chap_user(user->text));
    load_path(path, file);
    store(chap.secret, *file, read_secret(path));
    return chap;
  }

  void load_socket(std::string& path, const Value* value) {
    load_path(path, value);
    if (value != nullptr && path.size() > kMaxSocketPathBytes) {
      report(value->line, fmt::format("socket: the path has {} bytes: choose one of at most {}",
                                      path.size(), kMaxSocketPathBytes));
    }
  }

  // A relative path starts from the configuration file's folder.
  void load_path(std::string& path, const Value* value) {
    if (value == nullptr) return;
    if (value->text.empty() || value->text.starts_with('~')) {
      report(value->line, fmt::format("{}: write a full path, starting with /", value->key));
      return;
    }
    std::error_code ignored;
    path = (fs::absolute(path_, ignored).parent_path() / value->text).lexically_normal().string();
    if (path.size() > 1 && path.ends_with('/')) path.pop_back();
  }

  template <typename Field, typename T>
  void store(Field& field, const Value& source, Result<T> parsed) {
    if (parsed.ok()) {
      field = std::move(*parsed);
    } else {
      report(source.line, parsed.error().within(source.key).message);
    }
  }

  void report_repeat(const Value& value, std::string_view address) {
    report(value.line, fmt::format("{}: {} is given twice: remove one", value.key, address));
  }

  void report(std::uint32_t line, std::string_view message) {
    if (!fault_) fault_ = error_at(path_, line, message);
  }

  [[nodiscard]] Table table(std::string_view name) const {
    const auto found = document_.find(name);
    return found == document_.end() ? Table{} : found->second;
  }

  const std::string& path_;
  const Document& document_;
  Config config_;
  std::optional<Error> fault_;
};

}  // namespace
}  // namespace config

Result<std::string> read_config_text(const std::string& path) {
  Result<std::string> text = config::read_text_file(path);
  if (text.ok()) return text;
  return config::error_at(
      path, 0,
      fmt::format("cannot read the configuration ({}): put it there, or name it with --config",
                  text.error().message));
}

Result<Config> parse_config(const std::string& path, std::string_view text) {
  const Result<config::Document> document = config::parse_document(path, text, config::kSchema);
  if (!document.ok()) return document.error();
  return config::Loader(path, *document).load();
}

Result<Config> load_config(const std::string& path) {
  const Result<std::string> text = read_config_text(path);
  return text.ok() ? parse_config(path, *text) : text.error();
}

}  // namespace covol
