#include "adapters/access/tls_files.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>

#include <utility>
#include <vector>

#include "core/base/status.h"

namespace cardroom::access {
namespace {

using Bio = std::unique_ptr<BIO, decltype(&BIO_free)>;
using Certificate = std::unique_ptr<X509, decltype(&X509_free)>;
using Key = std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)>;

absl::Status Bad(const std::string& path, const std::string& problem) {
  return absl::InvalidArgumentError(path + ": " + problem);
}

Bio Reading(const std::string& text) {
  return {BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free};
}

// OpenSSL would ask on the terminal.
int NoPassword(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*data*/) { return -1; }

absl::StatusOr<std::vector<Certificate>> ParseCertificates(const std::string& path, const std::string& text) {
  const Bio input = Reading(text);
  std::vector<Certificate> certificates;
  while (X509* next = PEM_read_bio_X509(input.get(), nullptr, NoPassword, nullptr)) {
    certificates.emplace_back(next, X509_free);
  }
  const bool at_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
  const std::string error = TakeTlsError();
  if (!at_end) return Bad(path, "has a certificate that is broken or cut short (" + error + ")");
  if (certificates.empty()) return Bad(path, "has no certificate in PEM form");
  return certificates;
}

absl::Status UseIdentity(SSL_CTX* context, const PemSet& paths, const PemSet& pem) {
  CARDROOM_ASSIGN(chain, ParseCertificates(paths.certificate, pem.certificate));
  const Key key(PEM_read_bio_PrivateKey(Reading(pem.key).get(), nullptr, NoPassword, nullptr), EVP_PKEY_free);
  if (!key) return Bad(paths.key, "has no whole, unencrypted private key in PEM form");
  X509* leaf = chain.front().get();
  if (X509_check_private_key(leaf, key.get()) != 1) {
    return Bad(paths.key, "is not the key of the certificate " + paths.certificate);
  }
  bool usable =
      SSL_CTX_use_certificate(context, leaf) == 1 && SSL_CTX_use_PrivateKey(context, key.get()) == 1;
  for (size_t i = 1; i < chain.size(); ++i) {
    usable = usable && SSL_CTX_add1_chain_cert(context, chain[i].get()) == 1;
  }
  return usable ? absl::OkStatus() : Bad(paths.certificate, "cannot be used: " + TakeTlsError());
}

absl::Status UseAuthorities(SSL_CTX* context, const PemSet& paths, const PemSet& pem) {
  CARDROOM_ASSIGN(authorities, ParseCertificates(paths.ca, pem.ca));
  for (const Certificate& authority : authorities) {
    if (X509_STORE_add_cert(SSL_CTX_get_cert_store(context), authority.get()) != 1) {
      return Bad(paths.ca, "cannot be used: " + TakeTlsError());
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const TlsMaterial>> Check(const PemSet& paths, PemSet pem) {
  ERR_clear_error();
  const std::shared_ptr<SSL_CTX> context(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  if (!context) return absl::InternalError("cannot set TLS up: " + TakeTlsError());
  absl::Status status;
  if (!paths.certificate.empty()) status = UseIdentity(context.get(), paths, pem);
  if (status.ok() && !paths.ca.empty()) status = UseAuthorities(context.get(), paths, pem);
  ERR_clear_error();
  if (!status.ok()) return status;
  return std::make_shared<const TlsMaterial>(TlsMaterial{std::move(pem), context});
}

}  // namespace

absl::StatusOr<std::shared_ptr<TlsFiles>> TlsFiles::Open(const PemSet& paths, Listener listener) {
  if (paths.certificate.empty() != paths.key.empty()) {
    return absl::InvalidArgumentError("a certificate and its key must be given together");
  }
  std::shared_ptr<TlsFiles> files(new TlsFiles(paths, std::move(listener)));
  CARDROOM_RETURN_IF_ERROR(files->Load());
  return files;
}

absl::StatusOr<std::shared_ptr<const TlsMaterial>> TlsFiles::Read(
    const std::shared_ptr<const TlsMaterial>& old) const {
  PemSet pem;
  for (const auto part : {&PemSet::certificate, &PemSet::key, &PemSet::ca}) {
    if ((paths_.*part).empty()) continue;
    CARDROOM_ASSIGN(text, ReadSecretFile(paths_.*part));
    pem.*part = std::move(text);
  }
  if (old && old->pem == pem) return old;
  return Check(paths_, std::move(pem));
}

absl::StatusOr<Caller> VerifyCaller(const TlsMaterial& material,
                                    std::span<const std::span<const unsigned char>> chain) {
  const auto free_all = [](STACK_OF(X509) * all) { sk_X509_pop_free(all, X509_free); };
  const std::unique_ptr<STACK_OF(X509), decltype(free_all)> shown(sk_X509_new_null(), free_all);
  for (const std::span<const unsigned char> der : chain) {
    const unsigned char* next = der.data();
    X509* certificate = d2i_X509(nullptr, &next, std::ssize(der));
    if (certificate == nullptr || sk_X509_push(shown.get(), certificate) <= 0) {
      X509_free(certificate);
      return absl::UnauthenticatedError(TakeTlsError());
    }
  }
  X509* own = sk_X509_value(shown.get(), 0);
  const std::unique_ptr<X509_STORE_CTX, decltype(&X509_STORE_CTX_free)> check(X509_STORE_CTX_new(),
                                                                              X509_STORE_CTX_free);
  SSL_CTX* context = material.context.get();
  if (own == nullptr || !check ||
      X509_STORE_CTX_init(check.get(), SSL_CTX_get_cert_store(context), own, shown.get()) != 1 ||
      X509_STORE_CTX_set_default(check.get(), "ssl_client") != 1) {
    return absl::UnauthenticatedError(TakeTlsError());
  }
  X509_VERIFY_PARAM_set_auth_level(X509_STORE_CTX_get0_param(check.get()),
                                   SSL_CTX_get_security_level(context));
  if (X509_verify_cert(check.get()) == 1) return ReadCaller(*own);
  ERR_clear_error();
  return absl::UnauthenticatedError(X509_verify_cert_error_string(X509_STORE_CTX_get_error(check.get())));
}

std::string DescribeReload(const absl::Status& status) {
  return status.ok() ? "reloaded the certificates"
                     : "keeping the old certificates: " + std::string(status.message());
}

std::string TakeTlsError() {
  const char* reason = ERR_reason_error_string(ERR_peek_last_error());
  ERR_clear_error();
  return reason != nullptr ? reason : "no reason given";
}

}  // namespace cardroom::access
