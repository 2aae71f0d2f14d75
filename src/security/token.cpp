#include "security/token.h"

#include <openssl/evp.h>

#include <algorithm>
#include <cctype>

#include "base/codec.h"
#include "security/secrets.h"

namespace covol {
namespace {

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
constexpr std::size_t kMaxTokenBytes = 16 * kKiB;
constexpr std::size_t kCheckBytes = 4;

// Base64 in its alphabet for URLs. Takes whole groups of three bytes, so that there is no padding.
std::string to_base64(ByteView bytes) {
  std::string text(bytes.size() / 3 * 4 + 1, '\0');
  text.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                              reinterpret_cast<const unsigned char*>(bytes.data()),
                              static_cast<int>(bytes.size())));
  std::ranges::replace(text, '+', '-');
  std::ranges::replace(text, '/', '_');
  return text;
}

// Empty for anything that to_base64() does not write.
Bytes from_base64(std::string text) {
  std::ranges::replace(text, '-', '+');
  std::ranges::replace(text, '_', '/');
  Bytes bytes(text.size());
  const int count = EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                                    reinterpret_cast<const unsigned char*>(text.data()),
                                    static_cast<int>(text.size()));
  bytes.resize(std::max(count, 0));
  return bytes;
}

Bytes check_of(ByteView body) {
  Bytes check = digest(body);
  check.resize(kCheckBytes);
  return check;
}

}  // namespace

std::string format_token(const Token& token) {
  Bytes body = encode(token);
  body.resize(round_up(body.size() + kCheckBytes, 3) - kCheckBytes);
  for (const std::byte byte : check_of(body)) body.push_back(byte);
  return std::string(kTokenPrefix) + to_base64(body);
}

Result<Token> parse_token(std::string_view text) {
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  std::string word(text);
  std::erase_if(word, [](unsigned char letter) { return std::isspace(letter) != 0; });
  if (!word.starts_with(kTokenPrefix) || word.size() > kMaxTokenBytes) {
    return Error{Errc::kInvalidArgument,
                 "this is not an invitation token; get one by running 'covol cluster invite' on a "
                 "member of the cluster"};
  }
  const Bytes bytes = from_base64(word.substr(kTokenPrefix.size()));
  const ByteView all(bytes);
  if (all.size() > kCheckBytes) {
    const ByteView body = all.first(all.size() - kCheckBytes);
    std::optional<Token> token = decode<Token>(body);
    if (token && std::ranges::equal(check_of(body), all.last(kCheckBytes))) return *token;
  }
  return Error{Errc::kInvalidArgument,
               "the invitation token is damaged or cut short; copy all of it again"};
}

}  // namespace covol
