#include "daemon/config/text_file.h"

#include <cerrno>
#include <cstdio>
#include <memory>
#include <string_view>
#include <system_error>

#include "base/types.h"

namespace covol::config {
namespace {

constexpr std::size_t kMaxFileBytes = kMiB;
constexpr std::string_view kUtf8Mark = "\xef\xbb\xbf";
constexpr std::string_view kUtf16LittleMark = "\xff\xfe";
constexpr std::string_view kUtf16BigMark = "\xfe\xff";

struct FileCloser {
  void operator()(std::FILE* file) const { std::fclose(file); }
};

Error system_failure() {
  const int cause = errno;
  return {cause == ENOENT ? Errc::kNotFound : Errc::kIo, std::generic_category().message(cause)};
}

Result<std::string> read_bytes(const std::string& path) {
  const std::unique_ptr<std::FILE, FileCloser> file(std::fopen(path.c_str(), "rb"));
  if (!file) return system_failure();
  std::string bytes(kMaxFileBytes + 1, '\0');
  bytes.resize(std::fread(bytes.data(), 1, bytes.size(), file.get()));
  if (std::ferror(file.get()) != 0) return system_failure();
  if (bytes.size() > kMaxFileBytes) return Error{Errc::kFileTooLarge, "it is larger than 1 MiB"};
  return bytes;
}

void append_utf8(std::string& text, std::uint32_t code) {
  if (code < 0x80) {
    text += static_cast<char>(code);
    return;
  }
  const int followers = 1 + (code >= 0x800 ? 1 : 0) + (code >= 0x10000 ? 1 : 0);
  text += static_cast<char>((0xff80U >> followers) | (code >> (6 * followers)));
  for (int i = followers - 1; i >= 0; --i) {
    text += static_cast<char>(0x80U | ((code >> (6 * i)) & 0x3fU));
  }
}

// What Windows PowerShell's redirection and Notepad's "Unicode" write.
Result<std::string> from_utf16(std::string_view bytes) {
  if (bytes.size() % 2 != 0) return Error{Errc::kCorrupt, "it ends in half a UTF-16 character"};
  const std::size_t high = bytes.starts_with(kUtf16BigMark) ? 0 : 1;
  const auto unit_at = [&](std::size_t at) {
    return std::uint32_t{static_cast<unsigned char>(bytes[at + high])} << 8 |
           static_cast<unsigned char>(bytes[at + 1 - high]);
  };
  std::string text;
  for (std::size_t at = 0; at < bytes.size(); at += 2) {
    std::uint32_t code = unit_at(at);
    if ((code & 0xfc00U) == 0xd800 && at + 2 < bytes.size()) {
      at += 2;
      code = 0x10000 + ((code & 0x3ffU) << 10 | (unit_at(at) & 0x3ffU));
    }
    append_utf8(text, code);
  }
  return text;
}

std::string with_plain_line_ends(std::string_view text) {
  std::string plain;
  char previous = '\0';
  for (const char character : text) {
    if (character != '\n' || previous != '\r') plain += character == '\r' ? '\n' : character;
    previous = character;
  }
  return plain;
}

}  // namespace

Result<std::string> read_text_file(const std::string& path) {
  Result<std::string> text = read_bytes(path);
  if (text.ok() && (text->starts_with(kUtf16LittleMark) || text->starts_with(kUtf16BigMark))) {
    text = from_utf16(*text);
  }
  if (!text.ok()) return text;
  std::string_view rest = *text;
  while (rest.starts_with(kUtf8Mark)) rest.remove_prefix(kUtf8Mark.size());
  return with_plain_line_ends(rest);
}

}  // namespace covol::config
