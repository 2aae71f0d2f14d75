#include "security/secrets.h"

#include <openssl/rand.h>
#include <openssl/sha.h>

#include <cstring>

#include "base/invariant.h"

namespace covol {

Bytes random_secret() {
  Bytes secret(kSecretBytes);
  const int filled = RAND_bytes(reinterpret_cast<unsigned char*>(secret.data()), kSecretBytes);
  INVARIANT(filled == 1);
  return secret;
}

Uuid random_uuid() { return identity_of(random_secret()); }

Bytes digest(ByteView data) {
  Bytes sum(SHA256_DIGEST_LENGTH);
  const unsigned char* done = SHA256(reinterpret_cast<const unsigned char*>(data.data()),
                                     data.size(), reinterpret_cast<unsigned char*>(sum.data()));
  INVARIANT(done != nullptr);
  return sum;
}

Uuid identity_of(ByteView secret) {
  Uuid id;
  std::memcpy(id.bytes.data(), digest(secret).data(), id.bytes.size());
  return id;
}

}  // namespace covol
