// A certificate, its key and a bundle of authorities, from PEM files that may be replaced at any time.
#pragma once

#include <openssl/types.h>

#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "adapters/access/roles.h"

namespace cardroom::access {

// Three paths, or the three files' texts. Empty where there is none.
struct PemSet {
  std::string certificate;  // Followed by its intermediate authorities.
  std::string key;
  std::string ca;

  bool operator==(const PemSet&) const = default;
};

// Texts that are known to be whole and to belong together.
struct TlsMaterial {
  PemSet pem;
  // Holds the parsed certificates, and the system's rules for how strong they must be.
  std::shared_ptr<SSL_CTX> context;
};

// Thread-safe.
class TlsFiles {
 public:
  // Hears once of each change: OK if it was taken up, else why the old material stays.
  using Listener = std::function<void(const absl::Status&)>;

  // InvalidArgument names the file that is missing, unreadable or broken, or the two that do not match.
  static absl::StatusOr<std::shared_ptr<TlsFiles>> Open(const PemSet& paths, Listener listener = nullptr);

  // The last good material: the same pointer until the files change. It reads them at most once a second,
  // by path and whatever their times, so it follows the links that Kubernetes swaps in a mounted Secret.
  std::shared_ptr<const TlsMaterial> Current();

  const PemSet& paths() const { return paths_; }

 private:
  TlsFiles(PemSet paths, Listener listener) : paths_(std::move(paths)), listener_(std::move(listener)) {}
  absl::Status Load();

  const PemSet paths_;
  const Listener listener_;

  std::mutex mutex_;  // Guards the rest.
  std::shared_ptr<const TlsMaterial> material_;
  absl::Status problem_;
  std::chrono::steady_clock::time_point read_at_;
};

// Checks a client's chain, in DER and with its own certificate first, against the material's authorities.
absl::StatusOr<Caller> VerifyCaller(const TlsMaterial& material,
                                    std::span<const std::span<const unsigned char>> chain);

// A log line for what a Listener hears.
std::string DescribeReload(const absl::Status& status);

// Why the last OpenSSL call on this thread failed. Clears its errors.
std::string TakeTlsError();

}  // namespace cardroom::access
