#include "contract/tgtd.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <iterator>
#include <sstream>
#include <thread>

#include "support/catch.h"

namespace covol::test {
namespace {

using namespace std::chrono_literals;

std::vector<std::string> words_of(const std::string& text) {
  std::istringstream stream(text);
  return {std::istream_iterator<std::string>(stream), std::istream_iterator<std::string>()};
}

std::string contents_of(const std::filesystem::path& file) {
  std::ostringstream text;
  text << std::ifstream(file).rdbuf();
  return text.str();
}

}  // namespace

LoopbackPort::LoopbackPort(std::string host)
    : host_(std::move(host)), fd_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  const int on = 1;  // Lets tgtd, which sets it too, listen here.
  REQUIRE(setsockopt(fd_, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0);
  sockaddr_in address{.sin_family = AF_INET};
  REQUIRE(inet_pton(AF_INET, host_.c_str(), &address.sin_addr) == 1);
  socklen_t size = sizeof address;
  REQUIRE(bind(fd_, reinterpret_cast<sockaddr*>(&address), size) == 0);
  REQUIRE(getsockname(fd_, reinterpret_cast<sockaddr*>(&address), &size) == 0);
  number_ = ntohs(address.sin_port);
}

LoopbackPort::~LoopbackPort() { close(fd_); }

void LoopbackPort::accept_but_stay_silent() const { REQUIRE(listen(fd_, 1) == 0); }

Tgtd::Tgtd(std::string loopback_host) : port_(std::move(loopback_host)) {
  std::string name = std::filesystem::temp_directory_path() / "covol-tgtd-XXXXXX";
  REQUIRE(mkdtemp(name.data()) != nullptr);
  folder_ = name;
  start();
}

Tgtd::~Tgtd() {
  kill();
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

void Tgtd::start() {
  pid_ = spawn("tgtd -f --iscsi portal=" + port_.address(), "tgtd.log");
  const auto deadline = std::chrono::steady_clock::now() + 60s;
  while (!try_admin("--mode system --op show")) {
    INFO("tgtd, of the package tgt, did not start: " << contents_of(folder_ / "tgtd.log"));
    REQUIRE(waitpid(pid_, nullptr, WNOHANG) == 0);
    REQUIRE(std::chrono::steady_clock::now() < deadline);
    std::this_thread::sleep_for(5ms);
  }
  admin(fmt::format("--mode target --op new --tid 1 --targetname {}", kTarget));
  admin("--mode target --op bind --tid 1 --initiator-address ALL");
}

void Tgtd::kill() {
  if (pid_ == 0) return;
  ::kill(pid_, SIGKILL);
  waitpid(std::exchange(pid_, 0), nullptr, 0);
}

std::string Tgtd::add(const Disk& disk) {
  const std::string file = fmt::format("disk{}.img", disk.serial);
  std::ofstream(folder_ / file, std::ios::app).close();
  std::filesystem::resize_file(folder_ / file, disk.size_bytes);
  const std::string unit = fmt::format("--mode logicalunit --tid 1 --lun {}", disk.number);
  admin(
      fmt::format("{} --op new --backing-store {} --blocksize {}", unit, file, disk.sector_bytes));
  admin(fmt::format("{} --op update --params scsi_id={:x}", unit, disk.serial));
  return fmt::format("naa.6{:031x}", disk.serial);
}

void Tgtd::require_chap(const std::string& user, const std::string& secret, bool outgoing) {
  admin(fmt::format("--mode account --op new --user {} --password {}", user, secret));
  admin(fmt::format("--mode account --op bind --tid 1 --user {} {}", user,
                    outgoing ? "--outgoing" : ""));
}

void Tgtd::drop_sessions(const std::string& initiator) {
  const std::vector<std::string> words = words_of(admin("--mode conn --op show --tid 1"));
  std::string session;
  for (std::size_t at = 0; at + 1 < words.size(); ++at) {
    if (words[at] == "Session:") session = words[at + 1];
    // A session that is on its way out may be gone by now.
    if (words[at + 1] == initiator) {
      try_admin(fmt::format("--mode conn --op delete --tid 1 --sid {} --cid 0", session));
    }
  }
}

std::string Tgtd::admin(const std::string& arguments) {
  const bool succeeded = try_admin(arguments);
  std::string output = contents_of(folder_ / "tgtadm.log");
  CAPTURE(arguments, output);
  REQUIRE(succeeded);
  return output;
}

bool Tgtd::try_admin(const std::string& arguments) {
  int status = 0;
  waitpid(spawn("tgtadm --lld iscsi " + arguments, "tgtadm.log"), &status, 0);
  return status == 0;
}

pid_t Tgtd::spawn(const std::string& command_line, const std::string& output) const {
  std::vector<std::string> words = words_of("/usr/sbin/" + command_line);
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  std::string socket_variable = "TGT_IPC_SOCKET=socket";
  const std::array<char*, 2> environment = {socket_variable.data(), nullptr};
  const pid_t pid = fork();
  if (pid == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (chdir(folder_.c_str()) != 0) _exit(1);
    const int fd = open(output.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    dup2(fd, STDOUT_FILENO);
    dup2(fd, STDERR_FILENO);
    execve(arguments[0], arguments.data(), environment.data());
    _exit(1);
  }
  REQUIRE(pid > 0);
  return pid;
}

}  // namespace covol::test
