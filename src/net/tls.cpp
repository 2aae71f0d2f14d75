#include "net/tls.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>

namespace covol::net {
namespace {

using Bio = std::unique_ptr<BIO, decltype(&BIO_free)>;

template <typename T>
std::shared_ptr<T> read_pem(const std::string& text, T* (*read)(BIO*, T**, pem_password_cb*, void*),
                            void (*destroy)(T*)) {
  const Bio in(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free);
  return {read(in.get(), nullptr, nullptr, nullptr), destroy};
}

// OpenSSL has checked the signatures, the dates and the purpose.
template <Admits kWho>
int verify_role(int verified, X509_STORE_CTX* chain) {
  if (verified != 1 || X509_STORE_CTX_get_error_depth(chain) != 0) return verified;
  const std::optional<Principal> holder = holder_of(X509_STORE_CTX_get_current_cert(chain));
  if (holder && (kWho == Admits::kNodes ? holder->node.has_value() : holder->is_administrator())) {
    return 1;
  }
  X509_STORE_CTX_set_error(chain, X509_V_ERR_INVALID_PURPOSE);
  return 0;
}

}  // namespace

std::optional<Principal> holder_of(X509* certificate) {
  const Bio out(BIO_new(BIO_s_mem()), BIO_free);
  if (!out || PEM_write_bio_X509(out.get(), certificate) != 1) return std::nullopt;
  char* text = nullptr;
  const long length = BIO_ctrl(out.get(), BIO_CTRL_INFO, 0, static_cast<void*>(&text));
  return principal_of({text, static_cast<std::size_t>(length)});
}

Result<TlsContext> make_tls_context(const Credentials& credentials, Admits admits) {
  const TlsContext context(SSL_CTX_new(TLS_method()), SSL_CTX_free);
  const auto key = read_pem(credentials.key, PEM_read_bio_PrivateKey, EVP_PKEY_free);
  const auto certificate = read_pem(credentials.certificate, PEM_read_bio_X509, X509_free);
  const auto authority = read_pem(credentials.authority, PEM_read_bio_X509, X509_free);
  SSL_CTX* it = context.get();
  const bool made = context && key && certificate && authority &&
                    SSL_CTX_set_min_proto_version(it, TLS1_2_VERSION) == 1 &&
                    SSL_CTX_use_certificate(it, certificate.get()) == 1 &&
                    SSL_CTX_use_PrivateKey(it, key.get()) == 1 &&
                    X509_STORE_add_cert(SSL_CTX_get_cert_store(it), authority.get()) == 1 &&
                    SSL_CTX_add_client_CA(it, authority.get()) == 1;
  ERR_clear_error();
  if (!made) return Error{Errc::kInvalidArgument, "the credentials for TLS are damaged"};
  SSL_CTX_set_verify(it, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT,
                     admits == Admits::kNodes ? verify_role<Admits::kNodes>
                                              : verify_role<Admits::kAdministrators>);
  // Every connection shows its certificate.
  SSL_CTX_set_options(it, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
  SSL_CTX_set_session_cache_mode(it, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_num_tickets(it, 0);
  SSL_CTX_set_mode(it, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
  SSL_CTX_set_read_ahead(it, 1);
  if (admits == Admits::kNodes) {
    SSL_CTX_set_min_proto_version(it, TLS1_3_VERSION);
    // The first takes the least processor time.
    SSL_CTX_set_ciphersuites(it, "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384");
    // The other end has the authority's certificate, and would only spend time on parsing it.
    SSL_CTX_set_mode(it, SSL_MODE_NO_AUTO_CHAIN);
  }
  return context;
}

}  // namespace covol::net
