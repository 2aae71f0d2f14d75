// An invitation, as the administrator carries it from a member to a new node.
#pragma once

#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "base/result.h"
#include "base/types.h"

namespace covol {

inline constexpr std::string_view kTokenPrefix = "covol1-";

struct Token {
  std::vector<std::string> addresses;  // The inviter's.
  Bytes authority_fingerprint;         // Lets the joiner verify the cluster.
  Bytes secret;                        // Lets the cluster verify the joiner.

  bool operator==(const Token&) const = default;
  static auto fields(auto& self) {
    return std::tie(self.addresses, self.authority_fingerprint, self.secret);
  }
};

// One word that needs no quoting in a shell.
std::string format_token(const Token& token);
// Ignores white space, even within. The error never quotes the text.
Result<Token> parse_token(std::string_view text);

}  // namespace covol
