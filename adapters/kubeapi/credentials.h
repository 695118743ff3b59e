// Internal: the token or certificate to present, kept fresh.
#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "adapters/kubeapi/config.h"
#include "adapters/kubeapi/waiting.h"

namespace cardroom::kubeapi {

struct Credentials {
  std::string token;
  std::string certificate_pem;
  std::string key_pem;
  absl::Time refresh_at = absl::InfiniteFuture();

  bool SameAs(const Credentials& other) const {
    return token == other.token && certificate_pem == other.certificate_pem;
  }
};

// The secret's file if it has one, else its data.
absl::StatusOr<std::string> Read(const Secret& secret);

// Runs the config's exec plugin once.
absl::StatusOr<Credentials> RunExecPlugin(const Config& config, Clock::time_point deadline,
                                          const std::stop_token& stop);

// Thread-safe. Files are read again each minute, and a plugin is run again shortly before its
// answer expires. One caller refreshes while the others go on with what there is; if refreshing
// fails, the old credentials stay in use until the server rejects them.
class CredentialCache {
 public:
  // `config` must outlive the cache.
  explicit CredentialCache(const Config& config) : config_(config) {}

  absl::StatusOr<std::shared_ptr<const Credentials>> Get(Clock::time_point deadline,
                                                         const std::stop_token& stop);

  // The server answered 401 to `credentials`. Many rejections of the same ones cause one refresh.
  void Reject(const std::shared_ptr<const Credentials>& credentials);

 private:
  const Config& config_;

  std::mutex mutex_;  // Guards all below.
  std::condition_variable_any refreshed_;
  bool refreshing_ = false;
  std::shared_ptr<const Credentials> current_;
  absl::Time refresh_at_;
};

}  // namespace cardroom::kubeapi
