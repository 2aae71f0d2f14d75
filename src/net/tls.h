// Settings for TLS in which both ends show a certificate of one authority, on every connection.
#pragma once

#include <memory>

#include "security/certificates.h"

struct ssl_ctx_st;
struct x509_st;

namespace covol::net {

using TlsContext = std::shared_ptr<ssl_ctx_st>;

// Who may be at the other end.
enum class Admits : std::uint8_t { kAdministrators, kNodes };

Result<TlsContext> make_tls_context(const Credentials& credentials, Admits admits);

std::optional<Principal> holder_of(x509_st* certificate);

}  // namespace covol::net
