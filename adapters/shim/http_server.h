// An HTTP/1.1 server with keep-alive and TLS.
//
// Each connection has a thread. A scheduler keeps a few connections and sends call after call, so this
// spares every call two hand-overs between threads, and a slow call or peer holds up nobody else.
#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "adapters/access/path_secret.h"
#include "adapters/access/tls_files.h"
#include "adapters/shim/http.h"

namespace cardroom::shim {

struct HttpOptions {
  // "host:port" or "[v6 address]:port". An empty host is every interface; port 0 is any free one.
  std::string listen = "127.0.0.1:7601";
  bool loopback_only = true;
  // Null: plain text. With a CA, each route is open only to the certificates that have its role.
  std::shared_ptr<access::TlsFiles> tls;
  // If set, every route but the probes is served only under /<token>.
  std::shared_ptr<access::PathSecret> path_secret;
  size_t max_body_bytes = size_t{128} << 20;  // Beyond it: 413.
  size_t max_connections = 512;               // Beyond it: 503, or with TLS no handshake.
  // To send a request, from its first byte (beyond it: 408), and again to take the reply.
  std::chrono::milliseconds peer_timeout = std::chrono::seconds(30);
  // Longer than the 90 s of Go's client, so that it never sends a call into a connection being closed.
  std::chrono::milliseconds idle_timeout = std::chrono::seconds(120);
};

class HttpServer {
 public:
  // Serves from its return on. PermissionDenied if `loopback_only` rules the address out.
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(const HttpOptions& options, Routes routes);

  // Stops listening, answers the calls that have been read, and closes every connection.
  ~HttpServer();

  // With the port that was picked.
  std::string address() const;

 private:
  class Impl;
  explicit HttpServer(std::unique_ptr<Impl> impl);

  std::unique_ptr<Impl> impl_;
};

}  // namespace cardroom::shim
