// Unguessable values, and digests of them.
#pragma once

#include <string_view>

#include "base/types.h"

namespace covol {

inline constexpr std::size_t kSecretBytes = 24;

Bytes random_secret();
Uuid random_uuid();

// SHA-256.
Bytes digest(ByteView data);
// An id that can be shown to anybody, and claimed only by whoever knows the secret.
Uuid identity_of(ByteView secret);

inline ByteView bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }
inline std::string_view text_of(ByteView bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace covol
