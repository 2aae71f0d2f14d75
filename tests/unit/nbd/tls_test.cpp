// Whose certificates the server accepts. This client presents its own whatever the server asks for.
#include <fcntl.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <sys/socket.h>

#include <csignal>
#include <fstream>

#include "net/socket.h"
#include "support/catch.h"
#include "support/scratch_folder.h"

namespace covol::test {
namespace {

using namespace std::chrono_literals;
using Needs = net::Progress::Needs;

bool is_admitted(const Credentials& server, const std::optional<Credentials>& credentials) {
  std::signal(SIGPIPE, SIG_IGN);
  std::array<int, 2> ends{};
  REQUIRE(::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0);
  for (const int end : ends) ::fcntl(end, F_SETFL, O_NONBLOCK);
  net::Socket stream{UniqueFd(ends[0])};
  const UniqueFd own(ends[1]);

  const std::shared_ptr<SSL_CTX> settings(SSL_CTX_new(TLS_client_method()), SSL_CTX_free);
  const std::shared_ptr<SSL> client(SSL_new(settings.get()), SSL_free);
  if (credentials) {
    const ScratchFolder folder;
    const std::string file = folder.path() / "client.pem";
    std::ofstream(file) << format_credentials(*credentials);
    REQUIRE(SSL_use_certificate_chain_file(client.get(), file.c_str()) == 1);
    REQUIRE(SSL_use_PrivateKey_file(client.get(), file.c_str(), SSL_FILETYPE_PEM) == 1);
  }
  SSL_set_fd(client.get(), own.get());
  const net::TlsContext context =
      value_of(net::make_tls_context(server, net::Admits::kAdministrators));
  Needs needs = Needs::kReadable;
  for (int round = 0; round < 10 && needs == Needs::kReadable; ++round) {
    SSL_connect(client.get());
    needs = stream.accept_tls(context).needs;
  }
  REQUIRE(needs != Needs::kReadable);
  return needs == Needs::kNothing;
}

TEST_CASE("TLS admits only this cluster's administrators, until their certificates expire") {
  const Authority ours = value_of(make_authority(Uuid::from_words(1, 1)));
  const Authority namesake = value_of(make_authority(Uuid::from_words(1, 1)));
  const Credentials server = value_of(issue_export_credentials(ours, {"127.0.0.1"}));
  const WallTime now = std::chrono::system_clock::now();
  const auto administrator = [&](const Authority& authority, Duration left) {
    return value_of(issue_administrator_credentials(authority, "ann", now + left));
  };
  CHECK(is_admitted(server, administrator(ours, 1h)));
  CHECK_FALSE(is_admitted(server, administrator(ours, -1h)));
  CHECK_FALSE(is_admitted(server, administrator(namesake, 1h)));
  CHECK_FALSE(is_admitted(server, value_of(issue_node_credentials(ours, Uuid::from_words(2, 2)))));
  CHECK_FALSE(is_admitted(server, value_of(issue_administrator_credentials(
                                      ours, "ann", now + 1h, {AdminRole::kMonitor}))));
  CHECK_FALSE(is_admitted(server, server));
  CHECK_FALSE(is_admitted(server, std::nullopt));
}

TEST_CASE("the server's certificate names its hosts, and nothing that is smuggled into one") {
  const Authority authority = value_of(make_authority(Uuid::from_words(1, 1)));
  const std::string text =
      value_of(issue_export_credentials(
                   authority, {"10.0.0.1", "fd00::1", "node1.example", "x,IP:10.9.9.9", "", "é"}))
          .certificate;
  const std::shared_ptr<BIO> in(BIO_new_mem_buf(text.c_str(), -1), BIO_free);
  const std::shared_ptr<X509> parsed(PEM_read_bio_X509(in.get(), {}, {}, {}), X509_free);
  CHECK(X509_check_ip_asc(parsed.get(), "10.0.0.1", 0) == 1);
  CHECK(X509_check_ip_asc(parsed.get(), "fd00::1", 0) == 1);
  CHECK(X509_check_host(parsed.get(), "node1.example", 0, 0, nullptr) == 1);
  CHECK(X509_check_ip_asc(parsed.get(), "10.9.9.9", 0) == 0);
  CHECK_FALSE(principal_of(text).has_value());
}

}  // namespace
}  // namespace covol::test
