// The server's side of one TLS connection, on a socket that does not block.
#pragma once

#include <openssl/types.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "adapters/access/roles.h"
#include "adapters/access/tls_files.h"

namespace cardroom::shim {

// Not thread-safe.
class TlsSession {
 public:
  // With neither a count nor events, the connection has ended.
  struct Step {
    size_t count = 0;    // Bytes moved; 1 for a finished handshake.
    int16_t events = 0;  // If set: poll the socket for these, and repeat the very same call.
  };

  // The socket stays the caller's.
  TlsSession(const access::TlsMaterial& material, int socket);

  Step Handshake();
  Step Read(std::span<char> into);
  Step Write(std::span<const char> bytes);
  // Tells the peer that nothing follows, if that takes no waiting.
  void Close();

  // Whether there is input that the socket no longer shows.
  bool HasPending() const;
  // Who showed a certificate that the client CA signed, if anyone.
  std::optional<access::Caller> caller() const;
  // Why it ended, if the peer broke the protocol or was refused.
  const std::string& error() const { return error_; }

 private:
  Step Finish(int result, size_t count);

  const std::unique_ptr<SSL, void (*)(SSL*)> ssl_;
  bool broken_ = false;
  std::string error_;
};

}  // namespace cardroom::shim
