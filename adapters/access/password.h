// The password of HTTP's basic authentication, from a file that may be replaced at any time. It is the
// credential for schedulers that can be given a URL and nothing else: Go's client sends the password of a
// URL, and leaves it out of its errors.
#pragma once

#include <array>
#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace cardroom::access {

// Thread-safe. No status holds any part of the file's text.
class Password {
 public:
  // Hears once of each change: OK if it was taken up, else why the old password stays.
  using Listener = std::function<void(const absl::Status&)>;

  // The file holds one URL-safe password of 16 or more characters, and perhaps white space around it.
  // InvalidArgument names the file and says what is wrong with it.
  static absl::StatusOr<std::shared_ptr<Password>> Open(const std::string& file, Listener listener = nullptr);

  // The time taken says nothing of the password. It reads the file again at most once a second.
  bool Matches(std::string_view given);

 private:
  using Digest = std::array<unsigned char, 32>;

  Password(std::string file, Listener listener) : file_(std::move(file)), listener_(std::move(listener)) {}
  static Digest DigestOf(std::string_view password);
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
