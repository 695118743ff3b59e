// What libmicrohttpd leaves to us of TLS: certificates that change, and who the client is.
#pragma once

#include <gnutls/gnutls.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "adapters/access/roles.h"
#include "adapters/access/tls_files.h"

namespace cardroom::http {

inline constexpr const char* kTlsPriorities = "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2:%NO_TICKETS";

// One state of the certificate files, in the form that GnuTLS takes.
struct Identity {
  static absl::StatusOr<std::shared_ptr<const Identity>> From(
      std::shared_ptr<const access::TlsMaterial> material);

  std::shared_ptr<const access::TlsMaterial> material;
  std::shared_ptr<gnutls_certificate_credentials_st> credentials;
};

// The TLS of one connection. It must last until the connection closes. Not thread-safe.
class TlsPeer {
 public:
  // `stalled` is called when the handshake needs bytes that have not arrived.
  TlsPeer(gnutls_session_t session, int socket, std::shared_ptr<const Identity> identity,
          std::function<void()> stalled);
  TlsPeer(const TlsPeer&) = delete;
  TlsPeer& operator=(const TlsPeer&) = delete;

  bool established() const { return established_; }
  // Who showed a certificate that the client CA signed, if anyone.
  const std::optional<access::Caller>& caller() const { return caller_; }
  // Why there was no handshake, if either side refused the other. Else empty.
  std::string Failure() const;

  // Writes past the HTTP library, as far as that takes no waiting.
  void Write(const std::string& bytes);

 private:
  static TlsPeer& Of(gnutls_session_t session);
  static ssize_t Pull(void* self, void* into, size_t size);
  static int Verify(gnutls_session_t session);

  gnutls_session_t session_;
  const int socket_;
  const std::shared_ptr<const Identity> identity_;
  const std::function<void()> stalled_;
  bool established_ = false;
  std::optional<access::Caller> caller_;
  std::string refusal_;
};

}  // namespace cardroom::http
