#include "adapters/access/password.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "adapters/access/secret_file.h"

namespace cardroom::access {
namespace {

constexpr size_t kShortest = 16;
constexpr size_t kLongest = 1024;

// RFC 3986's unreserved characters, which no client escapes.
bool IsUrlSafe(char letter) {
  return absl::ascii_isalnum(letter) || letter == '-' || letter == '.' || letter == '_' || letter == '~';
}

}  // namespace

absl::StatusOr<std::shared_ptr<Password>> Password::Open(const std::string& file, Listener listener) {
  std::shared_ptr<Password> opened(new Password(file, std::move(listener)));
  if (absl::Status status = opened->Load(); !status.ok()) return status;
  return opened;
}

bool Password::Matches(std::string_view given) {
  // Digests have one length, so the password's own does not show either.
  const Digest digest = DigestOf(given);
  return CRYPTO_memcmp(digest.data(), Current().data(), digest.size()) == 0;
}

Password::Digest Password::DigestOf(std::string_view password) {
  Digest digest{};
  SHA256(reinterpret_cast<const unsigned char*>(password.data()), password.size(), digest.data());
  return digest;
}

Password::Digest Password::Current() {
  std::unique_lock lock(mutex_);
  if (std::chrono::steady_clock::now() - read_at_ < kRereadPeriod) return digest_;
  const Digest before = digest_;
  const absl::Status status = Load();
  const bool news = std::exchange(problem_, status) != status || digest_ != before;
  const Digest current = digest_;
  lock.unlock();
  if (news && listener_) listener_(status);
  return current;
}

absl::Status Password::Load() {
  read_at_ = std::chrono::steady_clock::now();
  const absl::StatusOr<std::string> text = ReadSecretFile(file_);
  if (!text.ok()) return text.status();
  const absl::string_view password = absl::StripAsciiWhitespace(*text);
  if (password.size() < kShortest || password.size() > kLongest ||
      !std::ranges::all_of(password, IsUrlSafe)) {
    return absl::InvalidArgumentError(absl::StrCat(file_, ": expected one password of ", kShortest, " to ",
                                                   kLongest, " letters, digits or any of - . _ ~"));
  }
  digest_ = DigestOf({password.data(), password.size()});
  return absl::OkStatus();
}

}  // namespace cardroom::access
