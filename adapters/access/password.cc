#include "adapters/access/password.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "core/base/status.h"

namespace cardroom::access {
namespace {

constexpr size_t kShortest = 16;
constexpr size_t kLongest = 1024;

// RFC 3986's unreserved characters, which no client escapes.
bool IsUrlSafe(char letter) {
  return absl::ascii_isalnum(letter) || letter == '-' || letter == '.' || letter == '_' || letter == '~';
}

Digest DigestOf(std::string_view password) {
  Digest digest{};
  SHA256(reinterpret_cast<const unsigned char*>(password.data()), password.size(), digest.data());
  return digest;
}

}  // namespace

absl::StatusOr<std::shared_ptr<Password>> Password::Open(const std::string& file, Listener listener) {
  std::shared_ptr<Password> opened(new Password(file, std::move(listener)));
  CARDROOM_RETURN_IF_ERROR(opened->Load());
  return opened;
}

bool Password::Matches(std::string_view given) {
  // Digests have one length, so the password's own does not show either.
  const Digest digest = DigestOf(given);
  return CRYPTO_memcmp(digest.data(), Current().data(), digest.size()) == 0;
}

absl::StatusOr<Digest> Password::Read(const Digest& /*old*/) const {
  CARDROOM_ASSIGN(text, ReadSecretFile(file_));
  const absl::string_view password = absl::StripAsciiWhitespace(text);
  if (password.size() < kShortest || password.size() > kLongest ||
      !std::ranges::all_of(password, IsUrlSafe)) {
    return absl::InvalidArgumentError(absl::StrCat(file_, ": expected one password of ", kShortest, " to ",
                                                   kLongest, " letters, digits or any of - . _ ~"));
  }
  return DigestOf({password.data(), password.size()});
}

}  // namespace cardroom::access
