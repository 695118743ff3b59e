#include "adapters/shim/tls_session.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>

#include <new>

namespace cardroom::shim {

TlsSession::TlsSession(const access::TlsMaterial& material, int socket)
    : ssl_(SSL_new(material.context.get()), SSL_free) {
  if (!ssl_ || SSL_set_fd(ssl_.get(), socket) != 1) throw std::bad_alloc();
  ERR_clear_error();
}

TlsSession::Step TlsSession::Handshake() { return Finish(SSL_accept(ssl_.get()), 1); }

TlsSession::Step TlsSession::Read(std::span<char> into) {
  size_t count = 0;
  const int result = SSL_read_ex(ssl_.get(), into.data(), into.size(), &count);
  return Finish(result, count);
}

TlsSession::Step TlsSession::Write(std::span<const char> bytes) {
  size_t count = 0;
  const int result = SSL_write_ex(ssl_.get(), bytes.data(), bytes.size(), &count);
  return Finish(result, count);
}

void TlsSession::Close() {
  if (!broken_ && SSL_is_init_finished(ssl_.get()) == 1) SSL_shutdown(ssl_.get());
  ERR_clear_error();
}

bool TlsSession::HasPending() const { return SSL_has_pending(ssl_.get()) == 1; }

std::optional<access::Caller> TlsSession::caller() const {
  const X509* certificate = SSL_get0_peer_certificate(ssl_.get());
  if (certificate == nullptr || SSL_get_verify_result(ssl_.get()) != X509_V_OK) return std::nullopt;
  return access::ReadCaller(*certificate);
}

TlsSession::Step TlsSession::Finish(int result, size_t count) {
  if (result == 1) return {.count = count};
  const int cause = SSL_get_error(ssl_.get(), result);
  if (cause == SSL_ERROR_WANT_READ) return {.events = POLLIN};
  if (cause == SSL_ERROR_WANT_WRITE) return {.events = POLLOUT};
  broken_ = cause != SSL_ERROR_ZERO_RETURN;
  if (cause == SSL_ERROR_SSL) {
    const auto verdict = SSL_get_verify_result(ssl_.get());
    error_ = verdict == X509_V_OK ? access::TakeTlsError()
                                  : std::string("its certificate: ") + X509_verify_cert_error_string(verdict);
  }
  ERR_clear_error();
  return {};
}

}  // namespace cardroom::shim
