// A private tgtd on loopback, with one target whose LUNs are sparse files in a temporary folder.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string>
#include <vector>

#include "base/types.h"

namespace covol::test {

// A loopback port that is bound, so that nothing else gets it, but refuses connections.
class LoopbackPort {
 public:
  explicit LoopbackPort(std::string host = "127.0.0.1");
  LoopbackPort(const LoopbackPort&) = delete;
  LoopbackPort& operator=(const LoopbackPort&) = delete;
  ~LoopbackPort();

  void accept_but_stay_silent() const;

  [[nodiscard]] std::string number() const { return std::to_string(number_); }
  [[nodiscard]] std::string address() const { return host_ + ":" + number(); }

 private:
  std::string host_;
  int fd_;
  std::uint16_t number_ = 0;
};

class Tgtd {
 public:
  static constexpr const char* kTarget = "iqn.2026-01.test.covol:array";

  struct Disk {
    int number = 1;
    int serial = 1;  // Makes its id and names its file.
    std::uint64_t size_bytes = kGiB;
    std::uint32_t sector_bytes = 512;
  };

  explicit Tgtd(std::string loopback_host = "127.0.0.1");
  Tgtd(const Tgtd&) = delete;
  Tgtd& operator=(const Tgtd&) = delete;
  ~Tgtd();

  // The constructor starts it. After each start, the target has no LUNs and admits everybody.
  void start();
  void kill();

  [[nodiscard]] const LoopbackPort& port() const { return port_; }
  // Gives the LUN's id.
  std::string add(const Disk& disk);
  void require_chap(const std::string& user, const std::string& secret, bool outgoing = false);
  void drop_sessions(const std::string& initiator);
  // Runs tgtadm, which must succeed, and gives its output. `arguments` are split at spaces.
  std::string admin(const std::string& arguments);

 private:
  [[nodiscard]] pid_t spawn(const std::string& command_line, const std::string& output) const;
  bool try_admin(const std::string& arguments);

  std::filesystem::path folder_;
  LoopbackPort port_;
  pid_t pid_ = 0;
};

}  // namespace covol::test
