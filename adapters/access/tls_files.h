// A certificate, its key and a bundle of authorities, from PEM files that may be replaced at any time.
#pragma once

#include <openssl/types.h>

#include <memory>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "adapters/access/roles.h"
#include "adapters/access/secret_file.h"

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

// Thread-safe. `Current` gives the same pointer until the files change.
class TlsFiles : public Reloaded<std::shared_ptr<const TlsMaterial>> {
 public:
  // InvalidArgument names the file that is missing, unreadable or broken, or the two that do not match.
  static absl::StatusOr<std::shared_ptr<TlsFiles>> Open(const PemSet& paths, Listener listener = nullptr);

  const PemSet& paths() const { return paths_; }

 private:
  TlsFiles(PemSet paths, Listener listener) : Reloaded(std::move(listener)), paths_(std::move(paths)) {}
  absl::StatusOr<std::shared_ptr<const TlsMaterial>> Read(
      const std::shared_ptr<const TlsMaterial>& old) const override;

  const PemSet paths_;
};

// Checks a client's chain, in DER and with its own certificate first, against the material's authorities.
absl::StatusOr<Caller> VerifyCaller(const TlsMaterial& material,
                                    std::span<const std::span<const unsigned char>> chain);

// A log line for what a Listener hears.
std::string DescribeReload(const absl::Status& status);

// Why the last OpenSSL call on this thread failed. Clears its errors.
std::string TakeTlsError();

}  // namespace cardroom::access
