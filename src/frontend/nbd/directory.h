// The exports that clients can ask for, by name. Call it from any thread.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "frontend/block/export.h"
#include "runtime/loop_thread.h"

namespace covol::nbd {

class Directory {
 public:
  struct Entry {
    LoopThread* thread = nullptr;
    std::shared_ptr<Export> disk;
  };

  // False if the name is taken.
  bool add(const std::string& name, Entry entry) {
    const std::scoped_lock lock(mutex_);
    return entries_.try_emplace(name, std::move(entry)).second;
  }

  void remove(const std::string& name) {
    const std::scoped_lock lock(mutex_);
    entries_.erase(name);
  }

  std::optional<Entry> find(const std::string& name) {
    const std::scoped_lock lock(mutex_);
    const auto found = entries_.find(name);
    return found == entries_.end() ? std::nullopt : std::optional(found->second);
  }

  std::vector<std::string> names() {
    const std::scoped_lock lock(mutex_);
    std::vector<std::string> names;
    names.reserve(entries_.size());
    for (const auto& [name, entry] : entries_) names.push_back(name);
    return names;
  }

 private:
  std::mutex mutex_;
  std::map<std::string, Entry> entries_;
};

}  // namespace covol::nbd
