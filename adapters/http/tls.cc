#include "adapters/http/tls.h"

#include <sys/socket.h>

#include <cerrno>
#include <utility>
#include <vector>

namespace cardroom::http {
namespace {

gnutls_datum_t Datum(const std::string& text) {
  return {reinterpret_cast<unsigned char*>(const_cast<char*>(text.data())),
          static_cast<unsigned>(text.size())};
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Identity>> Identity::From(
    std::shared_ptr<const access::TlsMaterial> material) {
  gnutls_certificate_credentials_t made = nullptr;
  int result = gnutls_certificate_allocate_credentials(&made);
  if (result < 0) return absl::InternalError(gnutls_strerror(result));
  const Identity identity{std::move(material), {made, gnutls_certificate_free_credentials}};
  const gnutls_datum_t certificate = Datum(identity.material->pem.certificate);
  const gnutls_datum_t key = Datum(identity.material->pem.key);
  result = gnutls_certificate_set_x509_key_mem(made, &certificate, &key, GNUTLS_X509_FMT_PEM);
  if (result < 0) {
    return absl::InvalidArgumentError(std::string("the certificate cannot be used: ") +
                                      gnutls_strerror(result));
  }
  return std::make_shared<const Identity>(identity);
}

TlsPeer::TlsPeer(gnutls_session_t session, int socket, std::shared_ptr<const Identity> identity,
                 std::function<void()> stalled)
    : session_(session), socket_(socket), identity_(std::move(identity)), stalled_(std::move(stalled)) {
  gnutls_credentials_set(session_, GNUTLS_CRD_CERTIFICATE, identity_->credentials.get());
  // The session's own pointer is libmicrohttpd's, so the one for reading leads to this object.
  gnutls_transport_ptr_t reading = nullptr;
  gnutls_transport_ptr_t writing = nullptr;
  gnutls_transport_get_ptr2(session_, &reading, &writing);
  gnutls_transport_set_ptr2(session_, this, writing);
  gnutls_transport_set_pull_function(session_, Pull);
  gnutls_handshake_set_hook_function(session_, GNUTLS_HANDSHAKE_FINISHED, GNUTLS_HOOK_POST,
                                     [](gnutls_session_t of, unsigned /*type*/, unsigned /*when*/,
                                        unsigned incoming, const gnutls_datum_t*) {
                                       if (incoming != 0) Of(of).established_ = true;
                                       return 0;
                                     });
  if (identity_->material->pem.ca.empty()) return;
  gnutls_certificate_server_set_request(session_, GNUTLS_CERT_REQUEST);
  gnutls_session_set_verify_function(session_, Verify);
}

std::string TlsPeer::Failure() const {
  if (!refusal_.empty() || established_) return refusal_;
  const gnutls_alert_description_t alert = gnutls_alert_get(session_);
  const char* name = alert == GNUTLS_A_CLOSE_NOTIFY ? nullptr : gnutls_alert_get_name(alert);
  return name == nullptr ? "" : std::string("it says: ") + name;
}

void TlsPeer::Write(const std::string& bytes) { gnutls_record_send(session_, bytes.data(), bytes.size()); }

TlsPeer& TlsPeer::Of(gnutls_session_t session) {
  return *static_cast<TlsPeer*>(gnutls_transport_get_ptr(session));
}

ssize_t TlsPeer::Pull(void* self, void* into, size_t size) {
  const TlsPeer& peer = *static_cast<TlsPeer*>(self);
  const ssize_t count = recv(peer.socket_, into, size, 0);
  if (count < 0 && errno == EAGAIN && !peer.established_) {
    peer.stalled_();
    errno = EAGAIN;
  }
  return count;
}

int TlsPeer::Verify(gnutls_session_t session) {
  TlsPeer& peer = Of(session);
  unsigned count = 0;
  const gnutls_datum_t* shown = gnutls_certificate_get_peers(session, &count);
  if (shown == nullptr || count == 0) return 0;
  std::vector<std::span<const unsigned char>> chain;
  chain.reserve(count);
  for (const gnutls_datum_t& one : std::span(shown, count)) chain.emplace_back(one.data, one.size);
  absl::StatusOr<access::Caller> caller = access::VerifyCaller(*peer.identity_->material, chain);
  if (caller.ok()) {
    peer.caller_ = *std::move(caller);
    return 0;
  }
  peer.refusal_ = "its certificate: " + std::string(caller.status().message());
  gnutls_alert_send(session, GNUTLS_AL_FATAL, GNUTLS_A_BAD_CERTIFICATE);
  return GNUTLS_E_CERTIFICATE_ERROR;
}

}  // namespace cardroom::http
