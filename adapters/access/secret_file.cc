#include "adapters/access/secret_file.h"

#include <filesystem>
#include <fstream>
#include <sstream>

namespace cardroom::access {

absl::StatusOr<std::string> ReadSecretFile(const std::string& path) {
  constexpr uintmax_t kMaxFileBytes = 4 << 20;
  const auto bad = [&](const std::string& why) { return absl::InvalidArgumentError(path + ": " + why); };
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path, error);
  if (error) return bad(error.message());
  if (size > kMaxFileBytes) return bad("is too large for a certificate, key or token");
  const std::ifstream file(path, std::ios::binary);
  if (!file) return bad(std::generic_category().message(errno));
  return (std::ostringstream() << file.rdbuf()).str();
}

}  // namespace cardroom::access
