#include "adapters/access/path_secret.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "adapters/access/secret_file.h"

namespace cardroom::access {
namespace {

constexpr size_t kShortestToken = 16;
constexpr size_t kLongestToken = 1024;

// RFC 3986's unreserved characters, which no client escapes.
bool IsUrlSafe(char letter) {
  return absl::ascii_isalnum(letter) || letter == '-' || letter == '.' || letter == '_' || letter == '~';
}

}  // namespace

absl::StatusOr<std::shared_ptr<PathSecret>> PathSecret::Open(const std::string& file, Listener listener) {
  std::shared_ptr<PathSecret> secret(new PathSecret(file, std::move(listener)));
  if (absl::Status status = secret->Load(); !status.ok()) return status;
  return secret;
}

std::optional<std::string_view> PathSecret::Strip(std::string_view path) {
  const size_t end = path.find('/', 1);
  if (!path.starts_with('/') || end == std::string_view::npos) return std::nullopt;
  // Digests have one length, so the token's own does not show either.
  const Digest given = DigestOf(path.substr(1, end - 1));
  if (CRYPTO_memcmp(given.data(), Current().data(), given.size()) != 0) return std::nullopt;
  return path.substr(end);
}

PathSecret::Digest PathSecret::DigestOf(std::string_view token) {
  Digest digest{};
  SHA256(reinterpret_cast<const unsigned char*>(token.data()), token.size(), digest.data());
  return digest;
}

PathSecret::Digest PathSecret::Current() {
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

absl::Status PathSecret::Load() {
  read_at_ = std::chrono::steady_clock::now();
  const absl::StatusOr<std::string> text = ReadSecretFile(file_);
  if (!text.ok()) return text.status();
  const absl::string_view token = absl::StripAsciiWhitespace(*text);
  if (token.size() < kShortestToken || token.size() > kLongestToken ||
      !std::ranges::all_of(token, IsUrlSafe)) {
    return absl::InvalidArgumentError(absl::StrCat(file_, ": expected one token of ", kShortestToken, " to ",
                                                   kLongestToken, " letters, digits or any of - . _ ~"));
  }
  digest_ = DigestOf({token.data(), token.size()});
  return absl::OkStatus();
}

}  // namespace cardroom::access
