// A token that callers put at the start of their URL's path, from a file that may be replaced at any time.
// It is the credential for schedulers that can be given a URL and nothing else.
#pragma once

#include <array>
#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace cardroom::access {

// Thread-safe. No status holds any part of the file's text.
class PathSecret {
 public:
  // Hears once of each change: OK if it was taken up, else why the old token stays.
  using Listener = std::function<void(const absl::Status&)>;

  // The file holds one URL-safe token of 16 or more characters, and perhaps white space around it.
  // InvalidArgument names the file and says what is wrong with it.
  static absl::StatusOr<std::shared_ptr<PathSecret>> Open(const std::string& file,
                                                          Listener listener = nullptr);

  // "/rest" of "/<token>/rest", or nullopt for any other path. The time taken says nothing of the token.
  // It reads the file again at most once a second, as TlsFiles does.
  std::optional<std::string_view> Strip(std::string_view path);

 private:
  using Digest = std::array<unsigned char, 32>;

  PathSecret(std::string file, Listener listener) : file_(std::move(file)), listener_(std::move(listener)) {}
  static Digest DigestOf(std::string_view token);
  Digest Current();
  absl::Status Load();

  const std::string file_;
  const Listener listener_;

  std::mutex mutex_;  // Guards the rest.
  Digest digest_{};
  absl::Status problem_;
  std::chrono::steady_clock::time_point read_at_;
};

}  // namespace cardroom::access
