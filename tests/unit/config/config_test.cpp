#include "daemon/config.h"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "base/types.h"
#include "daemon/config/text_file.h"
#include "daemon/config/values.h"
#include "support/catch.h"

namespace covol {
namespace {

namespace fs = std::filesystem;
using test::contains;
using test::outcome;
using test::value_of;

// Four lines, the last two of them in a portal's table.
constexpr const char* kLeast =
    "[cluster]\naddresses = [\"10.0.0.1\"]\n[[iscsi.portal]]\naddress = \"10.1.0.10\"\n";
constexpr const char* kChap = "chap_user = \"me\"\nchap_secret_file = \"secret\"\n";

class Folder {
 public:
  Folder() : path_((fs::temp_directory_path() / "covol-config-XXXXXX").string()) {
    REQUIRE(mkdtemp(path_.data()) != nullptr);
  }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  [[nodiscard]] std::string path(std::string_view name) const {
    return fmt::format("{}/{}", path_, name);
  }
  void write(std::string_view name, std::string_view bytes) const {
    std::ofstream(path(name), std::ios::binary) << bytes;
  }
  Result<Config> load(std::string_view text) const {
    write("covold.toml", text);
    return load_config(path("covold.toml"));
  }
  // The least configuration, and then `more` from line 5 on.
  Result<Config> load_with(const std::string& more) const { return load(kLeast + more); }

 private:
  std::string path_;
};

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  for (auto at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

std::string as_utf16(std::string_view ascii, bool big_endian) {
  std::string bytes = big_endian ? "\xfe\xff" : "\xff\xfe";
  for (const char c : ascii) bytes += big_endian ? std::string{'\0', c} : std::string{c, '\0'};
  return bytes;
}

std::vector<std::string> as_editors_save(const std::string& text) {
  const std::string crlf = replaced(text, "\n", "\r\n");
  return {text,
          crlf,
          replaced(text, "\n", "\r"),
          "\xef\xbb\xbf" + text,
          "\xef\xbb\xbf" + crlf,
          text.substr(0, text.size() - 1),
          text + "\n\n",
          as_utf16(crlf, false),
          as_utf16(text, true)};
}

std::string project_file(std::string_view name) {
  return value_of(config::read_text_file(fmt::format("{}/{}", COVOL_SOURCE_DIR, name)));
}

// The sample, with its optional settings switched on.
std::string full_sample() {
  std::istringstream lines(project_file("config/covold.toml"));
  std::string text;
  for (std::string line; std::getline(lines, line);) {
    text += line.substr(line.starts_with('#') && !line.starts_with("# ") ? 1 : 0) + "\n";
  }
  return text;
}

TEST_CASE_METHOD(Folder, "the least configuration gets the documented defaults") {
  const Config config = value_of(load(kLeast));
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  CHECK(config.node.name == host.data());
  CHECK(config.node.state_dir == "/var/lib/covol");
  CHECK(config.node.mount_root == "/mnt/ClusterStorage");
  CHECK(config.cluster.addresses == std::vector<std::string>{"10.0.0.1:7440"});
  CHECK(config.admin.socket == "/run/covol/admin.sock");
  CHECK(!config.admin.group_id);
  CHECK(config.nbd.socket == "/run/covol/nbd.sock");
  CHECK((!config.nbd.group_id && config.nbd.addresses.empty()));
  CHECK(config::parse_initiator_name(config.iscsi.initiator_name).ok());
  CHECK(!config.iscsi.max_transfer_bytes);
  REQUIRE(config.iscsi.portals.size() == 1);
  CHECK(config.iscsi.portals[0].address == "10.1.0.10:3260");
  CHECK(!config.iscsi.portals[0].chap);
}

TEST_CASE_METHOD(Folder, "the sample loads as it is, and with every option switched on") {
  REQUIRE_OK(load(project_file("config/covold.toml")));
  write("chap.secret", "one secret\n");
  write("target-chap.secret", "another\n");
  const Config config =
      value_of(load(replaced(replaced(full_sample(), "/etc/covol/", ""), "\"adm\"", "\"root\"")));
  CHECK(config.node.name == "node1");
  CHECK(config.admin.group_id == 0U);
  CHECK(config.iscsi.initiator_name == "iqn.2026-01.org.example:node1");
  CHECK(config.iscsi.max_transfer_bytes == 256 * kKiB);
  const Config::Portal& portal = config.iscsi.portals.at(0);
  CHECK(portal.chap.value().user == "node1");
  CHECK(portal.chap.value().secret == "one secret");
  CHECK(portal.target_chap.value().user == "array1");
  CHECK(portal.target_chap.value().secret == "another");
}

TEST_CASE_METHOD(Folder, "a service takes every precaution unless it is told not to") {
  CHECK(value_of(load(kLeast)).service == Config::Service{std::chrono::seconds(60), true, true});
  CHECK(value_of(load_with("[service]\nmount_wait = 0\nlock_memory = false")).service ==
        Config::Service{Duration::zero(), true, false});
  CHECK(value_of(load_with("[service]\nmount_wait = '5m'\nseal_mount_root = false")).service ==
        Config::Service{std::chrono::minutes(5), false, true});
}

TEST_CASE_METHOD(Folder, "NBD has a socket, a group and addresses of its own") {
  const Config config = value_of(
      load_with("[nbd]\nsocket = \"n.sock\"\ngroup = 7\naddresses = [\"10.0.0.1\", \"h:1\"]\n"));
  CHECK(config.nbd.socket == path("n.sock"));
  CHECK((config.nbd.group_id == 7U && !config.admin.group_id));
  CHECK(config.nbd.addresses == std::vector<std::string>{"10.0.0.1:10809", "h:1"});

  const auto refusal = [&](const std::string& line) {
    return outcome(load_with("[nbd]\n" + line));
  };
  CHECK(contains(refusal("addresses = \"10.0.0.1\""), "must be a list"));
  CHECK(contains(refusal("addresses = [\"10.0.0.1:7440\"]"), "given twice"));
  CHECK(contains(refusal("socket = \"/run/covol/admin.sock\""), "give each its own"));
  CHECK(contains(refusal("socket = \"/" + std::string(107, 's') + "\""), "at most 107"));
}

TEST_CASE_METHOD(Folder, "metrics are off unless they are given an address of their own") {
  const auto with = [&](const std::string& line) { return load_with("[metrics]\n" + line); };
  CHECK(value_of(with("")).metrics.listen.empty());
  CHECK(value_of(with("listen = \"10.0.0.1\"")).metrics.listen == "10.0.0.1:7441");
  CHECK(value_of(with("listen = \"[::1]:9\"")).metrics.listen == "[::1]:9");
  CHECK(contains(outcome(with("listen = \"10.0.0.1:7440\"")), "choose another port"));
  CHECK(contains(outcome(with("listen = \"0.0.0.0\"")), "wildcard"));
  CHECK(contains(outcome(with("listen = \"http://10.0.0.1/\"")), "without a scheme"));
}

TEST_CASE_METHOD(Folder, "the NBD socket is beside the admin socket unless it is set") {
  const auto with_admin = [&](const std::string& socket) {
    return load_with("[admin]\nsocket = \"" + socket + "\"\n");
  };
  CHECK(value_of(with_admin("/run/second/a.sock")).nbd.socket == "/run/second/nbd.sock");
  CHECK(contains(outcome(with_admin("/" + std::string(104, 'f') + "/a")), "under [nbd]"));
}

TEST_CASE("the manual describes every setting of the sample") {
  const std::string manual = project_file("docs/configuration.md");
  std::istringstream lines(full_sample());
  for (std::string line; std::getline(lines, line);) {
    if (line.empty() || line.starts_with('#')) continue;
    CAPTURE(line);
    CHECK(contains(manual, "`" + line.substr(0, line.find(' ')) + "`"));
  }
}

TEST_CASE_METHOD(Folder, "line ends and byte order marks change neither settings nor secrets") {
  for (const std::string& text : as_editors_save(std::string(kLeast) + kChap)) {
    for (const std::string& secret : as_editors_save("open sesame \n")) {
      write("secret", secret);
      const Config::Portal portal = value_of(load(text)).iscsi.portals.at(0);
      CHECK(portal.address == "10.1.0.10:3260");
      CHECK(portal.chap.value().secret == "open sesame ");
    }
  }
  for (const std::string& text : as_editors_save(std::string(kLeast) + "adress = 1\n")) {
    CHECK(contains(outcome(load(text)), "covold.toml:5: unknown setting"));
  }
}

TEST_CASE_METHOD(Folder, "UTF-16 beyond ASCII becomes the same UTF-8") {
  write("text", "\xfe\xff\x01\x61\x20\xac\xd8\x3d\xdd\x11");
  CHECK(value_of(config::read_text_file(path("text"))) == "\u0161\u20ac\U0001f511");
}

TEST_CASE_METHOD(Folder, "sizes read the same however they are typed") {
  const std::string size = GENERATE("\"1M\"", "\"1MiB\"", "\"1 mib\"", "1048576", "1_048_576");
  const Config config = value_of(load_with("[iscsi]\nmax_transfer_size = " + size));
  CHECK(config.iscsi.max_transfer_bytes == kMiB);
}

TEST_CASE_METHOD(Folder, "portals keep their order, and paths start from the file's folder") {
  const Config config =
      value_of(load_with("[[iscsi.portal]]\naddress = \"Array.example:3261\"\n[[iscsi.portal]]\n"
                         "address = \"FD00:0::1\"\n[node]\nstate_dir = \"a/../state/\"\n"));
  REQUIRE(config.iscsi.portals.size() == 3);
  CHECK(config.iscsi.portals[1].address == "array.example:3261");
  CHECK(config.iscsi.portals[2].address == "[fd00::1]:3260");
  CHECK(config.node.state_dir == path("state"));
}

TEST_CASE_METHOD(Folder, "a fault is reported with its line and its remedy") {
  const auto [more, message] = GENERATE(table<std::string, std::string>({
      {"[node]\nmount_rot = 'x'",
       R"(:6: unknown setting "mount_rot" in [node]: did you mean "mount_root"?)"},
      {"[node]\nzzz = 1\naaa = 1", R"(:6: unknown setting "zzz")"},
      {"[admin]\nlog_level = 'info'", R"(in [admin]: did you mean "log_level" in [node]?)"},
      {"[nodes]", ":5: unknown table [nodes]: did you mean [node]?"},
      {"[[portal]]", ":5: unknown table [portal]: did you mean [[iscsi.portal]]?"},
      {"[[node]]", ":5: node must be a table that starts with the line [node]"},
      {"[node]\nname = 1", ":6: name must be text in quotes"},
      {"[node]\nname = node1", "in straight double quotes"},
      {"[node]\nname\u00a0= 'node1'", "has a no-break space"},
      {"address = \"10.1.0.11\"", "write each setting once"},
      {"[node]\nname = '../x'", R"(:6: name: "../x" is not a node name)"},
      {"[node]\nname = \"a\\nb\"", R"("a\x0ab" is not a node name)"},
      {"[node]\nlog_level = 'loud'", "use debug, info, warning or error"},
      {"[node]\nstate_dir = ''", ":6: state_dir: write a full path"},
      {"[node]\nmount_root = '/'", ":6: mount_root cannot be /"},
      {"[node]\nmount_root = '/mnt/..'", ":6: mount_root cannot be /"},
      {"[node]\nstate_dir = '/mnt/ClusterStorage/s'", "state_dir is inside mount_root"},
      {"[admin]\nsocket = '/" + std::string(107, 's') + "'", "108 bytes: choose one of at most"},
      {"[admin]\ngroup = 'no-such-group'", "add it with groupadd"},
      {"[service]\nlock_memory = 'false'", ":6: lock_memory must be true or false, without quotes"},
      {"[node]\npoll_limit = '1s'", "give at most 2ms"},
      {"[service]\nmount_wait = '2d'", R"(:6: mount_wait: "2d" is too long)"},
      {"[iscsi]\ninitiator_name = 'node1'", "is not an iSCSI name"},
      {"[iscsi]\nmax_transfer_size = '1X'", R"(:6: max_transfer_size: "1X" is not a size)"},
      {"[iscsi]\nmax_transfer_size = 1000", "is not a multiple of 4 KiB"},
      {"[iscsi]\nmax_transfer_size = '4G'", "to 1 GiB"},
      {"[[iscsi.portal]]", ":5: this portal has no address"},
      {"[[iscsi.portal]]\naddress = '10.1.0.10:3260'", "10.1.0.10:3260 is given twice"},
      {"[[iscsi.portal]]\naddress = '10.1.0.256'", "is not an address"},
      {"[[iscsi.portal]]\naddress = '10.1.0.1:65536'", "has a bad port"},
      {"[[iscsi.portal]]\naddress = '0.0.0.0'", "is a wildcard"},
      {"chap_user = 'me'", ":5: chap_user and chap_secret_file go together"},
      {"target_chap_user = 'a'\ntarget_chap_secret_file = 'secret'", "add chap_user"},
  }));
  write("secret", "open sesame");
  const std::string error = outcome(load_with(more));
  CAPTURE(more, error);
  CHECK(contains(error, message));
  CHECK(!contains(error, "\n"));
}

TEST_CASE_METHOD(Folder, "cluster addresses are in order, with equals in an inner list") {
  const auto with = [&](std::string_view list) {
    return load(replaced(kLeast, R"(["10.0.0.1"])", list));
  };
  using Tiers = std::vector<std::uint32_t>;
  CHECK(value_of(with("['a', 'b', 'c']")).cluster.tiers == Tiers{0, 1, 2});
  CHECK(value_of(with("[['a', 'b', 'c']]")).cluster.tiers == Tiers{0, 0, 0});
  const Config mixed = value_of(with("['a', ['b', 'c:1'], ['d']]"));
  CHECK(mixed.cluster.tiers == Tiers{0, 1, 1, 2});
  CHECK(mixed.cluster.addresses == std::vector<std::string>{"a:7440", "b:7440", "c:1", "d:7440"});

  for (const char* list : {"[[]]", "['a', []]", "[[['a']]]", "[['a', 1]]", "[{a = 'b'}]"}) {
    CAPTURE(list);
    CHECK(contains(outcome(with(list)), ":2: addresses must be a list"));
  }
  CHECK(contains(outcome(with("[['a', 'b'],\n'a']")), ":3: addresses: a:7440 is given twice"));
  CHECK(contains(outcome(with("[['a', '0.0.0.0']]")), "is a wildcard"));
}

TEST_CASE_METHOD(Folder, "what is required is asked for") {
  CHECK(contains(outcome(load("")), "no cluster address"));
  CHECK(contains(outcome(load("[cluster]\naddresses = 'a'")), ":2: addresses must be a list"));
  CHECK(contains(outcome(load("[cluster]\naddresses = ['a']")), "no portal is given"));
  CHECK(contains(outcome(load_config(path("absent"))), "absent: cannot read the configuration"));
  CHECK(contains(outcome(load_config(path(""))), "Is a directory"));
  CHECK(contains(outcome(load_config("/dev/zero")), "larger than 1 MiB"));
}

TEST_CASE_METHOD(Folder, "no error shows a secret, wherever it was put") {
  write("secret", "31415926535897932384626\nsecond line\n");
  const std::string more =
      GENERATE(as<std::string>{}, kChap, "chap_secret = '31415926535897932384626'",
               "chap_secret_file = 31415926535897932384626",
               "chap_user = 'me'\nchap_secret_file = '31415926535897932384626'",
               "[[iscsi.portal]]\naddress = 'iscsi://me%31415926535897932384626@host'");
  const Result<Config> config = load_with(more);
  REQUIRE(!config.ok());
  CAPTURE(config.error().message);
  CHECK(!contains(config.error().message, "314159"));
}

TEST_CASE("the default initiator name is the one that open-iscsi uses") {
  CHECK(config::initiator_name_in("## InitiatorName=old\nInitiatorName=iqn.a:b \n") == "iqn.a:b");
  CHECK(!config::initiator_name_in("GenerateName=yes"));
}

}  // namespace
}  // namespace covol
