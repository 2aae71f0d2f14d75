// Small local files. These calls block.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include "base/result.h"

namespace covol {

// Owns a file descriptor, or none if it is negative.
class UniqueFd {
 public:
  explicit UniqueFd(int fd = -1) : fd_(fd) {}
  UniqueFd(UniqueFd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  UniqueFd& operator=(UniqueFd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~UniqueFd();

  [[nodiscard]] int get() const { return fd_; }
  // To a new owner.
  [[nodiscard]] int release() { return std::exchange(fd_, -1); }
  [[nodiscard]] bool valid() const { return fd_ >= 0; }

 private:
  int fd_;
};

// "cannot ACTION SUBJECT: " and the text of errno.
Error error_from_errno(std::string_view action, std::string_view subject);

// kNotFound if there is no such file.
Result<std::string> read_whole_file(const std::filesystem::path& path, std::size_t max_bytes);

// Both leave a file that only its owner can read, durable on success.
// After a crash, the file has its old contents or the new ones.
Status replace_private_file(const std::filesystem::path& path, std::string_view contents);
// kExists if the name is taken.
Status create_private_file(const std::filesystem::path& path, std::string_view contents);

// Makes the folder and its missing parents, durably. `permissions` apply to the folder if it is
// new.
Status make_folder(const std::filesystem::path& path, std::filesystem::perms permissions);

// Holds an exclusive lock on the file, which it makes if need be, until the descriptor is closed.
// kConflict if somebody else holds it.
Result<UniqueFd> lock_file(const std::filesystem::path& path);

}  // namespace covol
