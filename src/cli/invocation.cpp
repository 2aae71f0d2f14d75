#include "cli/invocation.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>

#include "base/spelling.h"
#include "base/units.h"
#include "platform/version.h"
#include "security/token.h"

namespace covol::cli {
namespace {

constexpr std::string_view kDefaultPort = "7440";
constexpr std::uint32_t kMaxEventLimit = 5000;

std::string with_port(const std::string& address) {
  if (address.empty()) return address;
  const auto colons = std::ranges::count(address, ':');
  if (colons == 0 || address.ends_with(']')) return fmt::format("{}:{}", address, kDefaultPort);
  if (colons > 1 && !address.starts_with('[')) return fmt::format("[{}]:{}", address, kDefaultPort);
  return address;
}

class Parser {
 public:
  Parser() {
    app_.fallthrough()->require_subcommand(1);
    app_.footer("Exit status: 0 on success, 1 on failure, 2 on wrong usage.");
    add_global_options();
    add_verb(app_, "status", Command::kStatus, "Show the cluster at a glance");
    add_events();
    add_cluster_verbs(add_noun("cluster", "Found or join a cluster, and change its settings"));
    add_verb(add_noun("node", "The hosts of the cluster"), "list", Command::kNodeList,
             "List the nodes, and which of them are up");
    add_lun_verbs(add_noun("lun", "The disks that this node reaches"));
    add_volume_verbs(add_noun("volume", "The shared file systems"));
    add_file_verbs(add_noun("file", "The files on the volumes"));
    add_export_verbs(add_noun("export", "The files that this node serves as disks, over NBD"));
  }

  Result<Invocation> parse(std::vector<std::string> words) {
    const std::vector<std::string> given = words;
    std::ranges::reverse(words);
    try {
      app_.parse(words);
    } catch (const CLI::CallForVersion& request) {
      return Invocation{.text = fmt::format("{}\n", request.what())};
    } catch (const CLI::Success&) {
      return Invocation{.text = app_.help()};
    } catch (const CLI::ParseError& error) {
      return wrong_usage(explain(error, given));
    }
    if (expires_) {
      const Result<Duration> lifetime = parse_duration(*expires_);
      if (!lifetime.ok()) return wrong_usage("--expires: " + lifetime.error().message);
      result_.expires = *lifetime;
    }
    if (result_.server.empty() != result_.credentials_file.empty()) {
      return wrong_usage("--server and --credentials go together");
    }
    if (!result_.server.empty() && !result_.config_file.empty()) {
      return wrong_usage("--config works on this host, so it does not go with --server");
    }
    result_.server = with_port(result_.server);
    return result_;
  }

 private:
  void add_global_options() {
    app_.set_version_flag("--version", fmt::format("covol {}", program_version()));
    CLI::Option* socket = app_.add_option("--socket", result_.socket, "The local covold's socket")
                              ->type_name("PATH")
                              ->capture_default_str();
    app_.add_option("--server", result_.server, "Call a node over the network instead")
        ->type_name("ADDRESS")
        ->excludes(socket);
    app_.add_option("--credentials", result_.credentials_file,
                    "For --server: a file from 'covol cluster credentials'")
        ->type_name("FILE");
    app_.add_flag("--json", result_.json, "Print the reply as JSON");
  }

  void add_events() {
    CLI::App& events =
        add_verb(app_, "events", Command::kEvents, "Show what has happened, and why");
    events.add_option("--volume", result_.operand, "Only this volume")->type_name("NAME");
    events.add_option("--node", result_.node, "Only what happened to this node")->type_name("NODE");
    events.add_option("--limit", result_.limit, "How many of the newest to show (default 1000)")
        ->type_name("COUNT")
        ->check(CLI::Range(1U, kMaxEventLimit).description(""));
  }

  void add_cluster_verbs(CLI::App& noun) {
    add_operand(add_verb(noun, "init", Command::kClusterInit, "Found a cluster on this node"),
                "NAME", "The cluster's name");
    add_expiry(add_verb(noun, "invite", Command::kClusterInvite,
                        "Print a secret token that lets one node join"),
               "1h");
    add_operand(add_verb(noun, "join", Command::kClusterJoin, "Make this node join a cluster"),
                "TOKEN", "From 'covol cluster invite'; - reads it from standard input");
    CLI::App& credentials = add_verb(noun, "credentials", Command::kClusterCredentials,
                                     "Issue an administrator's certificate, for use with --server");
    add_operand(credentials, "NAME", "Whom it is for");
    add_expiry(credentials, "90d");
    credentials.add_option("--output", result_.output_file, "The new file to put it in")
        ->type_name("FILE")
        ->required();
    add_verb(noun, "settings", Command::kClusterSettings, "Show the cluster's settings");
    CLI::App& set = add_verb(noun, "set", Command::kClusterSet, "Change a setting on every node");
    add_operand(set, "KEY", "From 'covol cluster settings'");
    add_value(set, "VALUE", "The new value");
  }

  void add_lun_verbs(CLI::App& noun) {
    add_verb(noun, "list", Command::kLunList, "List the LUNs and what they hold");
    add_operand(add_verb(noun, "keys", Command::kLunKeys, "Show a LUN's keys and reservation"),
                "LUN", "An id from 'covol lun list'");
    add_operand(add_verb(noun, "validate", Command::kLunValidate,
                         "Prove on a blank LUN that its array really fences"),
                "LUN", "An id from 'covol lun list'");
    CLI::App& clear = add_verb(noun, "clear-reservation", Command::kLunClearReservation,
                               "Remove the keys and the reservation of a LUN that no node uses");
    add_operand(clear, "LUN", "An id from 'covol lun list'");
    clear.add_flag("--force", result_.force, "Also remove keys that are not of this cluster");
    clear.add_flag("--dry-run", result_.dry_run, "Only show what would be removed");
    clear
        .add_option("--config", result_.config_file,
                    "Do without covold: use the portals in its configuration file")
        ->type_name("FILE");
  }

  void add_volume_verbs(CLI::App& noun) {
    CLI::App& create =
        add_verb(noun, "create", Command::kVolumeCreate, "Format a LUN and mount it on every node");
    add_operand(create, "NAME", "The volume's name, and that of its folder");
    create.add_option("--lun", result_.lun, "An id from 'covol lun list'")
        ->type_name("LUN")
        ->required();
    create.add_flag("--force", result_.force, "Destroy whatever the LUN holds");
    add_verb(noun, "list", Command::kVolumeList, "List the volumes, their owners and free space");
    add_operand(add_verb(noun, "state", Command::kVolumeState, "Show how each node reaches them"),
                "NAME", "Only this volume")
        .required(false);
    CLI::App& move = add_verb(noun, "move", Command::kVolumeMove, "Give a volume another owner");
    add_operand(move, "NAME", "The volume's name");
    move.add_option("--to", result_.node, "The new owner")->type_name("NODE")->required();
    CLI::App& redirect = add_verb(noun, "redirect", Command::kVolumeRedirect,
                                  "Send every node's file reads and writes through the owner");
    add_operand(redirect, "NAME", "The volume's name");
    add_value(redirect, "STATE", "on or off").check(CLI::IsMember({"on", "off"}).description(""));
    add_operand(add_verb(noun, "settings", Command::kVolumeSettings, "Show a volume's settings"),
                "NAME", "The volume's name");
    CLI::App& set = add_verb(noun, "set", Command::kVolumeSet, "Change one on every node");
    add_operand(set, "NAME", "The volume's name");
    set.add_option("KEY", result_.key, "From 'covol volume settings'")->type_name("")->required();
    add_value(set, "VALUE", "The new value");
  }

  void add_file_verbs(CLI::App& noun) {
    add_path(add_verb(noun, "map", Command::kFileMap, "Show where a file's data is on its LUN"));
    add_path(add_verb(noun, "holders", Command::kFileHolders,
                      "Show the nodes that have a file open, and its locks"));
  }

  void add_export_verbs(CLI::App& noun) {
    CLI::App& add = add_verb(noun, "add", Command::kExportAdd, "Serve a file from this node");
    add_operand(add, "NAME", "What NBD clients ask for");
    add_path(add);
    CLI::Option* read_only = add.add_flag("--read-only", result_.read_only, "Refuse writes");
    add.add_flag("--incoming", result_.incoming,
                 "For a migration to this node: overlap with the file's present user")
        ->excludes(read_only);
    add_verb(noun, "list", Command::kExportList, "List this node's exports and their clients");
    CLI::App& remove = add_verb(noun, "remove", Command::kExportRemove, "Stop serving a file");
    add_operand(remove, "NAME", "The export's name");
    remove.add_flag("--force", result_.force, "Disconnect its clients");
  }

  CLI::App& add_noun(const std::string& name, const std::string& description) {
    return *app_.add_subcommand(name, description)->require_subcommand(1);
  }

  CLI::App& add_verb(CLI::App& parent, const std::string& name, Command command,
                     const std::string& description) {
    return *parent.add_subcommand(name, description)->require_subcommand(0)->callback([=, this] {
      result_.command = command;
    });
  }

  CLI::Option& add_operand(CLI::App& verb, const std::string& name, const std::string& meaning) {
    return *verb.add_option(name, result_.operand, meaning)->type_name("")->required();
  }

  CLI::Option& add_value(CLI::App& verb, const std::string& name, const std::string& meaning) {
    return *verb.add_option(name, result_.value, meaning)->type_name("")->required();
  }

  void add_path(CLI::App& verb) {
    verb.add_option("FILE", result_.path, "VOLUME/PATH, such as Volume1/vm/disk.img")
        ->type_name("")
        ->required();
  }

  void add_expiry(CLI::App& verb, const std::string& by_default) {
    verb.add_option("--expires", expires_, "How long it is valid (default " + by_default + ")")
        ->type_name("TIME");
  }

  // The noun or verb that the words have got as far as.
  [[nodiscard]] const CLI::App& reached() const {
    const CLI::App* app = &app_;
    while (!app->get_subcommands().empty()) app = app->get_subcommands().front();
    return *app;
  }

  [[nodiscard]] std::string explain(const CLI::ParseError& error,
                                    const std::vector<std::string>& given) const {
    const auto is_token = [](const std::string& word) {
      return word.find(kTokenPrefix) != std::string::npos;
    };
    // Error messages end up in logs, which a token must not.
    if (std::ranges::any_of(given, is_token)) return "the token goes after 'cluster join', alone";

    std::vector<std::string> choices;
    for (const CLI::App* next : reached().get_subcommands([](const CLI::App*) { return true; })) {
      choices.push_back(next->get_name());
    }
    const std::vector<std::string> unknown = app_.remaining(/*recurse=*/true);
    const bool lacks_something = dynamic_cast<const CLI::RequiredError*>(&error) != nullptr;
    if (!lacks_something) return error.what();
    if (!unknown.empty() && unknown.front().starts_with('-')) {
      return fmt::format("there is no option {}", unknown.front());
    }
    if (choices.empty()) return error.what();
    if (unknown.empty()) return fmt::format("give one of: {}", fmt::join(choices, ", "));
    return fmt::format("there is no command '{}' (the nearest is '{}')", unknown.front(),
                       nearest_name(unknown.front(), choices));
  }

  [[nodiscard]] Error wrong_usage(const std::string& what) const {
    std::string command;
    for (const CLI::App* app = &reached(); app != nullptr; app = app->get_parent()) {
      command = app->get_name() + " " + command;
    }
    return {Errc::kInvalidArgument, fmt::format("{}; see '{}--help'", what, command)};
  }

  CLI::App app_{"Administers a Covol cluster, from any of its nodes.", "covol"};
  Invocation result_;
  std::optional<std::string> expires_;
};

}  // namespace

Result<Invocation> parse_command_line(std::vector<std::string> words) {
  return Parser().parse(std::move(words));
}

}  // namespace covol::cli
