// Who may connect to the gRPC port, and what each caller may do. docs/security.md has the rules.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "adapters/access/roles.h"
#include "server/config/config.h"
#include "server/threads/mutex.h"

namespace grpc {
class AuthContext;
class ServerCredentials;
}  // namespace grpc

namespace cardroom::server {

// Plain text, or TLS from files that are read again when they change. They must outlive the gRPC server.
// InvalidArgument for a file that cannot be used, or an address that the options do not allow.
absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> CredentialsFor(const AccessOptions& options,
                                                                        const std::string& address);

// Thread-safe.
class Gate {
 public:
  explicit Gate(const AccessOptions& options) : open_(options.client_ca.empty()) {}

  // PermissionDenied names the role. Without a client CA, and within the process, everything is allowed.
  absl::Status Check(const grpc::AuthContext* peer, access::Role needed, std::string_view method) const;

 private:
  access::Caller CallerOf(std::string_view pem) const;

  const bool open_;
  mutable Mutex mutex_;
  // By certificate, since reading one takes longer than most calls.
  mutable std::map<std::string, access::Caller, std::less<>> callers_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cardroom::server
