// The simulator's LastingLog.
#pragma once

#include <functional>

#include "runtime/lasting_log.h"

namespace covol::test {

class SimLog final : public LastingLog {
 public:
  explicit SimLog(ByteView inherited = {}) : bytes_(inherited.begin(), inherited.end()) {}

  // It is called before and after each change, and may kill the process.
  void around_each_change(std::function<void()> hook) { hook_ = std::move(hook); }
  // The process has died, though the simulator lets it run to its end.
  void close() { closed_ = true; }

  [[nodiscard]] ByteView contents() const override { return bytes_; }
  void append(ByteView bytes) override { change(false, bytes); }
  void replace(ByteView bytes) override { change(true, bytes); }

 private:
  void change(bool replaces, ByteView bytes) {
    if (!closed_) hook_();
    if (closed_) return;
    if (replaces) bytes_.clear();
    bytes_.insert(bytes_.end(), bytes.begin(), bytes.end());
    hook_();
  }

  Bytes bytes_;
  std::function<void()> hook_ = [] {};
  bool closed_ = false;
};

}  // namespace covol::test
