// HTTP and HTTPS, served by libmicrohttpd.
//
// A few threads serve every connection, so an idle or slow one costs a descriptor and no thread. A request
// has a thread to itself from when it has arrived whole until its handler returns.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "adapters/access/password.h"
#include "adapters/access/tls_files.h"
#include "adapters/http/routes.h"

namespace cardroom::http {

struct Options {
  // "host:port" or "[v6 address]:port". An empty host is every interface; port 0 is any free one.
  std::string listen;
  bool loopback_only = true;
  // Null: plain text. With a CA, each route is open only to the certificates that have its role.
  std::shared_ptr<access::TlsFiles> tls;
  // If set, every route that has a role needs it.
  std::shared_ptr<access::Password> password;
  size_t max_body_bytes = size_t{128} << 20;      // Beyond it: 413.
  std::string large_body_advice;                  // Ends that reply's message.
  size_t max_inflight_bytes = size_t{768} << 20;  // The memory of all calls together. Beyond it: 503.
  // Beyond it, a new connection replaces an old one that is not being answered.
  size_t max_connections = 12'000;
  // To send a request, from its first line (beyond it: 408), and again to take the reply.
  std::chrono::milliseconds peer_timeout = std::chrono::seconds(30);
  // Longer than the 90 s of Go's client, so that it never sends a call into a connection being closed.
  std::chrono::milliseconds idle_timeout = std::chrono::seconds(120);
  // Hears of refused requests and handshakes, on any thread.
  std::function<void(const std::string&)> warn = [](const std::string&) {};
};

class Server {
 public:
  // Serves from its return on. PermissionDenied if `loopback_only` rules the address out. It raises the
  // process's limit on descriptors as far as `max_connections` needs and the system allows.
  static absl::StatusOr<std::unique_ptr<Server>> Start(Options options, Routes routes);

  // Stops listening, answers the calls that have been read, and closes every connection.
  virtual ~Server() = default;

  virtual const std::string& address() const = 0;  // With the port that was picked.
};

}  // namespace cardroom::http
