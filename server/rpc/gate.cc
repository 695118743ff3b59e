#include "server/rpc/gate.h"

#include <grpc/grpc_security.h>
#include <grpcpp/security/auth_context.h>
#include <grpcpp/security/server_credentials.h>

#include "adapters/access/addresses.h"
#include "adapters/access/tls_files.h"
#include "adapters/documents/printable.h"
#include "core/base/status.h"
#include "server/journal/log.h"

namespace cardroom::server {
namespace {

constexpr size_t kMaxCallers = 1000;

// gRPC's own file watcher takes up a broken pair, and then fails every handshake. Its C API lets us give it
// only what has been checked.
class ReloadedCredentials final : public grpc::ServerCredentials {
 public:
  explicit ReloadedCredentials(std::shared_ptr<access::TlsFiles> files) : files_(std::move(files)) {}

  void SetAuthMetadataProcessor(const std::shared_ptr<grpc::AuthMetadataProcessor>& /*unused*/) override {}

 private:
  int AddPortToServer(const std::string& address, grpc_server* server) override {
    const auto clients = files_->paths().ca.empty()
                             ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                             : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY;
    grpc_server_credentials* credentials = grpc_ssl_server_credentials_create_with_options(
        grpc_ssl_server_credentials_create_options_using_config_fetcher(clients, Fetch, this));
    const int port = grpc_server_add_http2_port(server, address.c_str(), credentials);
    grpc_server_credentials_release(credentials);
    return port;
  }

  // Called before each handshake.
  static grpc_ssl_certificate_config_reload_status Fetch(void* data,
                                                         grpc_ssl_server_certificate_config** config) {
    auto& self = *static_cast<ReloadedCredentials*>(data);
    const std::lock_guard lock(self.mutex_);
    const std::shared_ptr<const access::TlsMaterial> current = self.files_->Current();
    if (std::exchange(self.given_, current) == current) return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
    const access::PemSet& pem = current->pem;
    const grpc_ssl_pem_key_cert_pair pair{pem.key.c_str(), pem.certificate.c_str()};
    // gRPC aborts without roots, even where it asks no client for a certificate.
    *config = grpc_ssl_server_certificate_config_create((pem.ca.empty() ? pem.certificate : pem.ca).c_str(),
                                                        &pair, 1);
    return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW;
  }

  const std::shared_ptr<access::TlsFiles> files_;
  std::mutex mutex_;
  std::shared_ptr<const access::TlsMaterial> given_;  // Guarded by mutex_.
};

absl::Status CheckAddress(const AccessOptions& options, const std::string& address) {
  if (address.starts_with("unix:")) return absl::OkStatus();
  // gRPC would take a missing or wrapped-around port for another one.
  const std::optional<access::HostPort> parts = access::SplitAddress(address);
  if (!parts || parts->host.empty()) {
    return absl::InvalidArgumentError("expected HOST:PORT to listen on, found " + documents::Quoted(address));
  }
  if (!options.client_ca.empty() || options.allow_unauthenticated || access::IsLoopback(parts->host)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      documents::Quoted(address) +
      " is not a loopback address, and whoever reaches it could evict pods; "
      "give --tls-cert, --tls-key and --tls-client-ca, or --allow-unauthenticated");
}

void LogReload(const absl::Status& status) {
  Log(status.ok() ? Severity::kInfo : Severity::kWarning, access::DescribeReload(status));
}

}  // namespace

absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> CredentialsFor(const AccessOptions& options,
                                                                        const std::string& address) {
  CARDROOM_RETURN_IF_ERROR(CheckAddress(options, address));
  if (options.certificate.empty() && !options.client_ca.empty()) {
    return absl::InvalidArgumentError("--tls-client-ca needs --tls-cert and --tls-key");
  }
  if (options.certificate.empty() && options.key.empty()) return grpc::InsecureServerCredentials();
  CARDROOM_ASSIGN(files,
                  access::TlsFiles::Open({options.certificate, options.key, options.client_ca}, LogReload));
  return std::make_shared<ReloadedCredentials>(std::move(files));
}

absl::Status Gate::Check(const grpc::AuthContext* peer, access::Role needed, std::string_view method) const {
  // The only port has TLS, so a call without it comes from the in-process channel.
  if (open_ || peer == nullptr ||
      peer->FindPropertyValues(GRPC_TRANSPORT_SECURITY_TYPE_PROPERTY_NAME).empty()) {
    return absl::OkStatus();
  }
  const std::vector<grpc::string_ref> pem = peer->FindPropertyValues(GRPC_X509_PEM_CERT_PROPERTY_NAME);
  if (pem.empty()) return absl::UnauthenticatedError("a client certificate is required");
  absl::Status status = access::Authorize(CallerOf({pem.front().data(), pem.front().size()}), needed, method);
  if (!status.ok()) Log(Severity::kWarning, "denied: " + std::string(status.message()));
  return status;
}

access::Caller Gate::CallerOf(std::string_view pem) const {
  const MutexLock lock(mutex_);
  if (const auto known = callers_.find(pem); known != callers_.end()) return known->second;
  if (callers_.size() >= kMaxCallers) callers_.clear();
  return callers_.emplace(pem, access::ReadCaller(pem)).first->second;
}

}  // namespace cardroom::server
